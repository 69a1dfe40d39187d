#pragma once

#include <dlfcn.h>

#include <span>

#include "core/check.h"

namespace samebits::dist {

/// A shared library, loaded when it is first asked for and never unloaded.
class Library {
 public:
  /// One that the process has already, so that it keeps one copy, or else the first that loads.
  Library(const Check& check, std::span<const char* const> names) : check_(check) {
    for (const int flags : {RTLD_NOLOAD, 0}) {
      for (const char* name : names) {
        handle_ = dlopen(name, RTLD_NOW | RTLD_GLOBAL | flags);
        if (handle_ != nullptr) return;
      }
    }
    throw Error(Error::Kind::Runtime, fmt::format("{}: can't load {}; is it installed, and on "
                                                  "LD_LIBRARY_PATH?",
                                                  check.op(), names.front()));
  }

  void* find(const char* name) const { return dlsym(handle_, name); }

  /// Converts to whatever function pointer it initialises.
  struct Symbol {
    template <class Signature>
    operator Signature*() const {
      return reinterpret_cast<Signature*>(address);
    }

    void* address;
  };

  Symbol operator[](const char* name) const {
    void* found = find(name);
    if (found == nullptr) check_.value_error(fmt::format("a library with {}", name), "one without");
    return {found};
  }

 private:
  Check check_;
  void* handle_ = nullptr;
};

}  // namespace samebits::dist
