#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <boost/asio/steady_timer.hpp>

#include "serialization/base/mutex.h"
#include "serialization/frames/write_batch.h"
#include "transport/channel.h"
#include "transport/net/io_threads.h"
#include "transport/net/socket.h"
#include "transport/net/tls_stream.h"
#include "transport/session/linger.h"

namespace rpcenv {

class PeerTable;
class Session;

/// Moves bytes between one socket and its session, and is the only code that reads or writes a peer's socket.
/// It runs in one I/O loop, except that whoever starts a flush may write itself. `mutex_` guards the writing side and
/// the TLS state.
class Connection final : public Channel, public std::enable_shared_from_this<Connection> {
 public:
  /// Makes a connection that keeps itself alive until its socket closes. `tls` may be null.
  static void start(const IoContextPtr& io, Socket socket, PeerTable& table, TlsContext* tls,
                    const std::optional<RpcAddress>& dialled);

  Connection(IoContextPtr io, Socket socket)
      : io_(std::move(io)), socket_(std::move(socket)), timer_(io_->get_executor()) {}

  void flush(Flush how) noexcept override;
  void abort() noexcept override;
  std::uint64_t bytes_delivered() override;
  Duration round_trip() override;
  std::shared_ptr<IoLoop> io_loop() override { return io_; }

 private:
  enum class Wrote : std::uint8_t { batch, everything, the_last, until_blocked, until_failed };

  template <typename Step>
  void run_or_close(Step step);
  template <typename Step>
  void post(Step step) noexcept;
  void begin(TlsContext* tls);

  void read();
  void on_read(error_code error, std::size_t bytes, std::size_t body_space);
  void decrypt(ByteView input);

  bool write_for_sender(bool is_last) noexcept;
  Wrote write_batch();
  Wrote refill();
  Wrote write_out();
  ssize_t send(std::span<const ByteView> pieces);
  void write();
  void hold_small_writes();
  void half_close();

  void arm_timer();
  void on_timer();
  bool has_lingered_enough(TimePoint time);
  void close(const RpcError& why);

  const IoContextPtr io_;
  Socket socket_;
  std::shared_ptr<Session> session_;

  std::vector<std::byte> read_buffer_;
  TimePoint last_busy_read_;

  Mutex mutex_;
  std::unique_ptr<TlsStream> tls_;
  bool is_in_tls_handshake_ = false;
  WriteBatch batch_;
  std::uint64_t bytes_written_ = 0;  // Of the session's, not of TLS's.
  bool closed_ = false;              // Written by the I/O thread.

  bool waits_to_write_ = false;
  bool is_holding_ = false;
  bool has_read_ = false;  // Since the last hold was considered.
  asio::steady_timer timer_;
  TimePoint timer_due_ = never;
  bool tick_deferred_ = false;
  bool half_closed_ = false;
  Linger linger_;
};

}  // namespace rpcenv
