#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <rpcenv/detail/stream_access.h>
#include <rpcenv/rpc_call_context.h>

namespace rpcenv {

/// Names the items that the asker of a `T` writes: its nested struct `Input`. Specialise it as you would `ReplyOf`.
template <typename T>
struct InputOf {
  using type = detail::NoItems;  ///< Without that struct there are none.
};
/// A request with a nested struct `Input` is followed by those.
template <typename T>
requires requires { typename T::Input; }
struct InputOf<T> {
  using type = typename T::Input;  ///< The item.
};
/// `Bytes` are followed by `Bytes`.
template <>
struct InputOf<Bytes> {
  using type = Bytes;  ///< The item.
};

/// Names the items that the handler of a `T` writes: its nested struct `Output`. Specialise it as you would `ReplyOf`.
template <typename T>
struct OutputOf {
  using type = detail::NoItems;  ///< Without that struct there are none.
};
/// A request with a nested struct `Output` is answered with those, before its reply.
template <typename T>
requires requires { typename T::Output; }
struct OutputOf<T> {
  using type = typename T::Output;  ///< The item.
};
/// `Bytes` are answered with `Bytes`.
template <>
struct OutputOf<Bytes> {
  using type = Bytes;  ///< The item.
};

/// What both ends of a stream can do: read items of type `Read`, and write items of type `Written`.
///
/// Items arrive whole and in order. Once the stream has failed, every write throws the error, and so does every read
/// after the last item that arrived. Any thread may call it, with one read at a time. Calls with a completion token
/// follow the rules given at `RpcEndpointRef`.
template <typename Read, typename Written>
class StreamItems {
 public:
  /// Blocks for the next item. The result is empty at the end, which comes only after all that was written.
  detail::MessageOf<Read> read_sync() const {
    check_can_read();
    return detail::MessageOf<Read>(access_.read());
  }
  /// The same, completing with `(std::exception_ptr, Message<Read>)`. Cancelling it loses no item.
  template <typename Token>
  auto read(Token&& token) const {
    check_can_read();
    return detail::initiate<detail::MessageOf<Read>, Token>(token, [access = access_] { return access.make_read(); });
  }

  /// Blocks while the reader is too far behind, and then queues `item`: a `Message<Written>`, a function that fills a
  /// `Written::Builder` or, for `Bytes`, the data. An item past the message size limit fails the stream. While the
  /// asker's write waits, the handler's items are buffered up to `spark.rpc.streams.maxSize`. If nobody then reads
  /// them, the stream fails with `would_deadlock`.
  void write_sync(const detail::Item<Written>& item) const { access_.write(item.message); }
  /// The same, completing with `(std::exception_ptr)`. Writes that wait keep their order, and cancelling one cancels
  /// the stream.
  template <typename Token>
  auto write(detail::Item<Written> item, Token&& token) const {
    return detail::initiate<void, Token>(
        token, [access = access_, message = std::move(item.message)] { return access.make_write(message); });
  }

  /// Fails the stream at both ends with `cancelled`, and drops the items that are under way.
  void cancel() const { access_.cancel(); }

 protected:
  /// For the two ends.
  explicit StreamItems(detail::StreamAccess access = {}) noexcept : access_(std::move(access)) {}
  /// For the two ends.
  const detail::StreamAccess& access() const noexcept { return access_; }

 private:
  static void check_can_read() {
    static_assert(!std::same_as<Read, detail::NoItems>,
                  "nothing comes this way: the asker reads the request's struct Output, and the handler its Input");
  }

  detail::StreamAccess access_;
};

/// The asker's end of a stream. Name it as `RpcStream<T>` or `AnyStream`.
///
/// A copy stands for the same stream, and dropping the last copy cancels it, unless a `finish` is under way. If it has
/// written items and called `end_writes`, the handler still reads those and the end.
template <typename Output, typename Input, typename Reply>
class AskerStream : public StreamItems<Output, Input> {
 public:
  /// Empty. Using it throws `invalid_argument`.
  AskerStream() = default;
  /// For the library: `RpcEndpointRef::open_stream` makes one.
  explicit AskerStream(detail::StreamAccess access) noexcept : StreamItems<Output, Input>(std::move(access)) {}

  /// False if empty.
  explicit operator bool() const noexcept { return this->access().end != nullptr; }

  /// Lets the handler read the end, after the writes so far. It does not block.
  void end_writes() const { this->access().end_writes(); }

  /// Ends the writes, skips the items that have not been read, and blocks for the reply. Throws what an ask can.
  detail::MessageOf<Reply> finish_sync() const { return detail::MessageOf<Reply>(this->access().make_finish().wait()); }
  /// The same, completing with `(std::exception_ptr, Message<Reply>)`. Cancelling it cancels the stream.
  template <typename Token>
  auto finish(Token&& token) const {
    return detail::initiate<detail::MessageOf<Reply>, Token>(
        token, [access = this->access()] { return access.make_finish(); });
  }
};

/// The asker's end of a stream that was opened with a `Message<T>`.
template <typename T>
using RpcStream = AskerStream<typename OutputOf<T>::type, typename InputOf<T>::type, detail::Reply<T>>;
/// The asker's end of a stream that was opened with an `AnyMessage`.
using AnyStream = AskerStream<detail::AnyType, detail::AnyType, detail::AnyType>;

/// The handler's end of a stream that was opened with a `T`. Its answer, a reply or a failure, follows the items that
/// it has written and ends the stream, also if the asker has more to write.
template <typename T>
class RpcStreamContext : public RpcCallContext<T>,
                         public StreamItems<typename InputOf<T>::type, typename OutputOf<T>::type> {
 public:
  /// For the library.
  explicit RpcStreamContext(const std::shared_ptr<detail::IncomingCall>& call)
      : RpcCallContext<T>(call),
        StreamItems<typename InputOf<T>::type, typename OutputOf<T>::type>(detail::StreamAccess::of(*call)) {}
};

}  // namespace rpcenv
