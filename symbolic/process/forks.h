#pragma once

namespace quorem::process {

/// Has a fork wait for each ForkDelay before it runs the handlers of the libraries loaded so far.
/// It is for a library whose own handler would stop its threads in the middle of a call.
void delay_forks_of_libraries();

}  // namespace quorem::process
