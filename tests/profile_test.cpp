#include <random>

#include "helpers.hpp"

namespace shapelane::test {
namespace {

SessionOptions with_profiles(const std::vector<std::string>& texts) {
  SessionOptions options{.providers = {Cpu{}}};
  for (const std::string& text : texts) {
    options.profiles.push_back(Profile::parse(text));
  }
  return options;
}

Tensors zeros(const Shape& shape) { return {{"x", Tensor(DataType::float32, shape)}}; }

TEST(Profile, ReadsRangesAndFixedSizesAsPeopleTypeThem) {
  const Profile profile =
      Profile::parse(" batch = 1 : 8 : 64, past + 1=7, in:0:1=0:1:2, 'a,''b'=3,");
  EXPECT_EQ(profile, Profile()
                         .set_range("batch", {1, 8, 64})
                         .set_range("past + 1", {7, 7, 7})
                         .set_range("in:0:1", {0, 1, 2})
                         .set_range("a,'b", {3, 3, 3}));
}

TEST(Profile, AnyNameSurvivesPrintingAndParsing) {
  constexpr std::string_view letters = "ab ,'=:*x[]\"\t";
  std::mt19937 random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    Profile profile;
    for (auto entries = random() % 4; entries > 0; --entries) {
      std::string name(1 + random() % 5, 0);
      std::ranges::generate(name, [&] { return letters[random() % letters.size()]; });
      const auto low = static_cast<std::int64_t>(random() % 3);
      profile.set_range(name, {low, 2, 2 + low % 2});
    }
    ASSERT_EQ(Profile::parse(profile.to_string()), profile) << profile.to_string();
  }
}

TEST(Profile, BadTextIsRefusedWithTheCause) {
  const std::map<std::string, std::string> causes = {{"batch", "has no '='"},
                                                     {"n=1:8", "2 numbers"},
                                                     {"n=1:x:3", "'x' is not a whole number"},
                                                     {"n=4:2:8", "min <= opt <= max"},
                                                     {"n=-1", "0 <= min"},
                                                     {"n=1,n=2", "twice"},
                                                     {"=1", "not a dimension's name"},
                                                     {"'n=1", "not closed"},
                                                     {"n=99999999999999999999", "whole number"}};
  for (const auto& entry : causes) {
    expect_error(ErrorCode::bad_setup, {entry.second}, [&] { Profile::parse(entry.first); });
  }
}

TEST(Profile, AFailedCallChangesNothing) {
  Profile profile = Profile::parse("n=1:2:3");
  expect_error(ErrorCode::bad_setup, {"'n'"}, [&] { profile.set_range("n", {3, 2, 1}); });
  expect_error(ErrorCode::bad_setup, {"\\x00"}, [&] { profile.set_range({"a\0b", 3}, {1, 1, 1}); });
  EXPECT_EQ(profile.to_string(), "n=1:2:3");
}

TEST(Profile, EveryMismatchWithTheModelIsListedAtOnce) {
  expect_error(ErrorCode::bad_setup,
               {"no dynamic dimension 'PP'", "did you mean 'P'?", "has no axis 3",
                "fixed at 2", "already 1:2:3"},
               [] {
                 inspect(Model(model_file("append")),
                         with_profiles({"PP=1,new:3=1,new:2=5,P=1:2:3,past:1=4"}));
               });
}

TEST(Profile, ADimensionLeftOutIsUnboundedWithAWarning) {
  const Session session(model_file("softmax"), with_profiles({"L=1:2:3"}));
  EXPECT_EQ(session.run(zeros({500, 3})).at("y").shape(), Shape({500, 3}));
  EXPECT_THAT(session.report().warnings, ElementsAre(HasSubstr("leaves out 'N'")));
}

TEST(Profile, BoundsRequestsOnBothSides) {
  const Session session(model_file("softmax"), with_profiles({"N=1,L=2:4:8"}));
  expect_error(ErrorCode::bad_input,
               {"input 'x' has 9 on axis 1 (L), but the profile allows 2 to 8", "L=2:4:9"}, [&] {
                 session.run(zeros({1, 9}));
               });
  expect_error(ErrorCode::bad_input, {"has 1 on axis 1", "L=1:4:8"}, [&] {
    session.run(zeros({1, 1}));
  });
  EXPECT_EQ(session.run(zeros({1, 8})).size(), 1);
}

TEST(Profile, ARequestMustFitOneProfileWhole) {
  const Session session(model_file("softmax"), with_profiles({"N=1,L=1:8:64", "N=1:8:64,L=1"}));
  EXPECT_EQ(session.run(zeros({1, 64})).size(), 1);
  EXPECT_EQ(session.run(zeros({64, 1})).size(), 1);
  expect_error(ErrorCode::bad_input, {"none of the profiles", "profile 1", "profile 2"}, [&] {
    session.run(zeros({2, 2}));
  });
}

TEST(Profile, BoundsAnonymousDimensionsByInputAndAxis) {
  const Session session(model_file("unnamed"), with_profiles({"a:0=1,b:0=1,c:0=1:1:2,d:0=1"}));
  const Tensor one = floats({1});
  expect_error(ErrorCode::bad_input, {"input 'c' has 3 on axis 0"}, [&] {
    session.run({{"a", one}, {"b", one}, {"c", floats({1, 2, 3})}, {"d", one}});
  });
}

}  // namespace
}  // namespace shapelane::test
