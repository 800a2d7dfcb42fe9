#pragma once

#include "quorem/symbolic/trace.h"

namespace quorem::symbolic {

/// The listeners of this thread.
class Listeners {
 public:
  static bool present();
  /// Leaves out the steps that change nothing, and says nothing if the whole changes nothing.
  static void tell(Derivation derivation);
  static void tell(const RangeStep& step);

  /// Hides the listeners while it exists, for trials whose outcome may be thrown away.
  class Absence {
   public:
    Absence();
    ~Absence();
    Absence(const Absence&) = delete;
    Absence& operator=(const Absence&) = delete;

   private:
    Listener* hidden_;
  };

 private:
  friend class Listener;

  static void leave(const Listener* listener);
  template <typename Record>
  static void broadcast(void (Listener::*hear)(const Record&), const Record& record);
};

}  // namespace quorem::symbolic
