#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "rpcenv/calls/operation.h"
#include "rpcenv/calls/ref_state.h"
#include "transport/flow/stream.h"

namespace rpcenv::detail {

/// What the two ends of a stream share: reads and writes. Any thread may call it.
class StreamEnd : public RefsEnv, public Stream {
 public:
  /// `route` leads to the other end, or is null. `read_type` is that of the items that come, or 0 for any.
  StreamEnd(std::shared_ptr<Caller> user, RoutePtr route, std::uint64_t read_type);

  const Route* route() const { return route_.get(); }
  /// `why`, with the name of this stream before it.
  virtual RpcError describe(const RpcError& why) const = 0;

  /// These operations do not count as handles of the stream.
  OperationPtr wait_for_item();
  OperationPtr wait_to_write(BodyPtr item, std::size_t size);

  /// These block, and throw `env_stopped` in a forked child.
  BodyPtr read();
  void write(const BodyPtr& item);
  /// The next item, which must have arrived, or null at the end.
  BodyPtr take();

  void abort(const RpcError& why) final;

 protected:
  template <typename Self>
  std::shared_ptr<Self> share(Self* self) {
    return {shared_from_this(), self};
  }

  /// These surround the failing of the reader and the writer.
  virtual void before_abort() {}
  virtual void on_aborted() = 0;

 private:
  const RoutePtr route_;
  const std::uint64_t read_type_;
};

/// A wait for one end of a stream. Only that for an item can be aborted alone. Any other would leave a gap, and so
/// aborts the stream.
class StreamWait : public Operation {
 public:
  enum class For : std::uint8_t {
    item,   ///< Until `StreamEnd::take` need not wait.
    room,   ///< Until `item` is queued. With no item, it reserves `size` bytes for one that is made later.
    reply,  ///< It ends the writes, and skips the items that are left.
  };

  StreamWait(std::shared_ptr<StreamEnd> stream, For what, BodyPtr item = nullptr, std::size_t size = 0)
      : Operation(*stream->caller, stream->route()),
        end(std::move(stream)),
        what_(what),
        item_(std::move(item)),
        size_(size) {}

  std::string describe() const override;

  const std::shared_ptr<StreamEnd> end;

 protected:
  void begin(Flush flush) override;
  void on_abort(Abort cause) override;
  /// The stream's errors name it already.
  std::exception_ptr explain(const RpcError& why) override { return std::make_exception_ptr(why); }

 private:
  const For what_;
  BodyPtr item_;
  const std::size_t size_;
};

}  // namespace rpcenv::detail
