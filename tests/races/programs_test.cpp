// Many threads that start child programs, as the server's tokenizers do. `make races` runs it under
// ThreadSanitizer.

#include <future>

#include "../unit/helpers.hpp"
#include "base/os.hpp"
#include "process/run_program.hpp"

namespace shapelane::test {
namespace {

TEST(Races, ProgramsThatStartAtOnceEachGetTheirOwnPipes) {
  if (os::is_windows) {
    GTEST_SKIP() << "Windows has no `cat`";
  }
  const auto echo = [](std::string text) {
    os::PipedProgram cat("cat", {}, std::chrono::seconds(60));
    cat.write(text);
    std::ranges::fill(text, '\0');
    cat.read(std::as_writable_bytes(std::span(text)));
    return text;
  };
  std::vector<std::future<std::string>> echoes(16);
  for (std::size_t i = 0; i < echoes.size(); ++i) {
    echoes[i] = std::async(std::launch::async, echo, std::to_string(i));
  }
  for (std::size_t i = 0; i < echoes.size(); ++i) {
    EXPECT_EQ(echoes[i].get(), std::to_string(i));
  }
}

}  // namespace
}  // namespace shapelane::test
