// Asio is compiled into both the library and its user, and the linker keeps one copy of each inline function. With two
// versions of Boost, or two sets of the macros below, that links and then crashes. This turns it into a link error.
#pragma once

#include <boost/asio/detail/config.hpp>
#include <boost/asio/detail/thread_info_base.hpp>
#include <boost/version.hpp>

namespace rpcenv::detail {

/// A bit for each choice that changes a layout in Asio, or how it finds its services and its threads' state.
constexpr unsigned asio_choices = BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE << 16U
#ifdef BOOST_ASIO_HAS_THREADS
                                  | 1U << 0U
#endif
#ifdef BOOST_ASIO_HAS_THREAD_KEYWORD_EXTENSION
                                  | 1U << 1U
#endif
#ifdef BOOST_ASIO_HAS_EPOLL
                                  | 1U << 2U
#endif
#ifdef BOOST_ASIO_HAS_IO_URING
                                  | 1U << 3U
#endif
#ifdef BOOST_ASIO_HAS_EVENTFD
                                  | 1U << 4U
#endif
#ifdef BOOST_ASIO_HAS_TIMERFD
                                  | 1U << 5U
#endif
#if defined(BOOST_ASIO_ENABLE_HANDLER_TRACKING) || defined(BOOST_ASIO_CUSTOM_HANDLER_TRACKING)
                                  | 1U << 6U
#endif
#ifdef BOOST_ASIO_ENABLE_BUFFER_DEBUGGING
                                  | 1U << 7U
#endif
#ifdef BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT
                                  | 1U << 8U
#endif
#ifdef BOOST_ASIO_NO_TYPEID
                                  | 1U << 9U
#endif
#ifdef BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING
                                  | 1U << 10U
#endif
#ifdef BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING
                                  | 1U << 11U
#endif
    ;

/// The library defines this only for its own Boost version and macros. Its name tells the user what to fix.
template <int boost_version, unsigned choices>
bool compile_with_the_boost_version_and_asio_macros_that_rpcenv_was_built_with() noexcept;

// Not inline, so that every file is checked.
[[maybe_unused]] static const bool is_built_alike =
    compile_with_the_boost_version_and_asio_macros_that_rpcenv_was_built_with<BOOST_VERSION / 100, asio_choices>();

}  // namespace rpcenv::detail
