#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace shapelane::test {

/// What the recording plugin has received. Read it while no session runs.
struct Record {
  struct Session {
    std::uint32_t device{};
    std::map<std::string, std::string, std::less<>> options;
    std::vector<std::string> inputs;
  };
  struct Computation {
    std::string profile_index;
    std::vector<std::int64_t> shape;
  };

  std::vector<Session> sessions;
  std::vector<Computation> computations;
};

/// The hardware ids of its two devices are this and the next.
constexpr std::uint32_t first_recorded_device = 0x2000;

}  // namespace shapelane::test
