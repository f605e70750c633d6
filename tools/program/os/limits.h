// The limits that the system sets this process.
#pragma once

#include <cstddef>
#include <string>

namespace program {

/// Raises the soft limit on descriptors to the hard one. Before any thread starts.
void raise_descriptor_limit();
/// Undoes that in a new child, since programs that use select() rely on the user's limit. It only makes a system call.
void restore_descriptor_limit();
/// The soft limit before it was raised.
std::size_t users_descriptor_limit();
/// The most that this process may have open.
std::size_t descriptor_limit();

/// The text of an error, followed by the name of the limit behind it, if it tells of one.
std::string with_limit_named(std::string error);

}  // namespace program
