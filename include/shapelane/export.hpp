#pragma once

// Marks what the shared library exports. Everything else in it is hidden.
#if defined(_WIN32) && defined(SHAPELANE_BUILDING)
#define SHAPELANE_API __declspec(dllexport)
#elif defined(_WIN32)
#define SHAPELANE_API  // Only data would need dllimport, and none is exported.
#else
#define SHAPELANE_API __attribute__((visibility("default")))
#endif
