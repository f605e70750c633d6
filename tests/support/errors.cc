#include "tests/support/errors.h"

namespace test {

rpcenv::RpcError error_of(const std::function<void()>& action) {
  try {
    action();
    return {rpcenv::ErrorCode::unknown, "nothing was thrown"};
  } catch (...) {
    return rpcenv::RpcError::from(std::current_exception());
  }
}

testing::AssertionResult has_all(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos)
      return testing::AssertionFailure() << '"' << part << "\" is not in: " << text;
  }
  return testing::AssertionSuccess() << text;
}

testing::AssertionResult is_error(const rpcenv::RpcError& error, rpcenv::ErrorCode code,
                                  std::initializer_list<std::string_view> parts) {
  if (error.code() != code)
    return testing::AssertionFailure() << error.code() << ", not " << code << ": " << error.what();
  return has_all(error.what(), parts);
}

testing::AssertionResult fails(const std::function<void()>& action, rpcenv::ErrorCode code,
                               std::initializer_list<std::string_view> parts) {
  return is_error(error_of(action), code, parts);
}

}  // namespace test
