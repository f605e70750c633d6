#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include <gtest/gtest.h>

#include <rpcenv/rpc_error.h>

namespace test {

/// What `action` throws, or an `unknown` error that says it did not.
rpcenv::RpcError error_of(const std::function<void()>& action);

testing::AssertionResult has_all(std::string_view text, std::initializer_list<std::string_view> parts);
testing::AssertionResult is_error(const rpcenv::RpcError& error, rpcenv::ErrorCode code,
                                  std::initializer_list<std::string_view> parts = {});
testing::AssertionResult fails(const std::function<void()>& action, rpcenv::ErrorCode code,
                               std::initializer_list<std::string_view> parts = {});

}  // namespace test
