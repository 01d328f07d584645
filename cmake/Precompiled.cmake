# Parses other projects' headers once for each target, in builds that only check. The default build
# does without, and so shows that no file leans on this list. nlohmann-json is not on it: every file
# would instantiate its templates again, which costs more than the parsing saves.

set(common
  <fmt/format.h> <fmt/ranges.h> <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable>
  <deque> <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <random>
  <set> <span> <string> <thread> <vector>)
foreach(name IN ITEMS baseline cli objects serve support tune)
  target_precompile_headers(shapelane_${name} PRIVATE ${common})
endforeach()
target_precompile_headers(shapelane_tests PRIVATE ${common} <gmock/gmock.h>)
