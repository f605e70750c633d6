#include <rpcenv/detail/build_check.h>

namespace rpcenv::detail {

template <int boost_version, unsigned choices>
bool compile_with_the_boost_version_and_asio_macros_that_rpcenv_was_built_with() noexcept {
  return true;
}

template bool
compile_with_the_boost_version_and_asio_macros_that_rpcenv_was_built_with<BOOST_VERSION / 100, asio_choices>() noexcept;

}  // namespace rpcenv::detail
