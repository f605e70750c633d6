// The secret that a user's processes share when they are given none, as Erlang's share their cookie.
#pragma once

#include <filesystem>

namespace program {

/// `.rpcenv.secret` in the home folder. Empty if there is no such folder.
std::filesystem::path user_secret_file();

/// Makes that file, unless it is there, and returns its name. Throws if it cannot, or if others may use the file.
std::filesystem::path make_user_secret_file();

}  // namespace program
