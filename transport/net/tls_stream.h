#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <rpcenv/rpc_error.h>

#include "serialization/frames/write_batch.h"
#include "transport/net/tls_context.h"

struct ssl_st;
struct bio_st;

namespace rpcenv {

/// One end of a TLS connection, with no I/O: it is given the bytes that were read, and holds those to write.
/// For one thread at a time.
///
/// A call that throws `RpcError` ends the stream: `refused`, with what differs between the two sides, for a fault that
/// TLS found, and `peer_lost` once the peer has closed. There may then be an alert to write.
class TlsStream {
 public:
  /// `dialled` is absent at the accepting end.
  TlsStream(TlsContext& context, const std::optional<RpcAddress>& dialled);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;

  /// Consumes what `input` has of the handshake. True once the peer has proved all that the settings ask of it.
  bool handshake(ByteView& input);
  /// Consumes `input` up to the end of a record, and returns how much of `space` it has filled: 0 if it needs more.
  std::size_t decrypt(ByteView& input, std::span<std::byte> space);
  /// Consumes the next few records' worth of `plain`.
  void encrypt(WriteBatch& plain);
  /// Tells the peer that nothing more will be written.
  void close();

  ByteView unwritten() const { return ByteView(output_).subspan(output_written_); }
  /// Takes `bytes` off `unwritten`, and returns how many plain bytes the peer can read thanks to them.
  std::size_t on_written(std::size_t bytes);
  /// Gives back the memory that an idle stream does not need.
  void shrink();

  bool is_open() const { return state_ == State::open; }
  Security security() const { return options_.security; }
  /// Empty if the peer showed no certificate.
  std::string verified_subject() const;

 private:
  enum class State : std::uint8_t { handshake, open, closed, failed };
  struct Record {
    std::size_t end;  // In `output_`.
    std::size_t plain_size;
  };

  bio_st* make_bio();
  void encrypt_record(ByteView plain);
  void check_needs_input(int result);
  [[noreturn]] void fail(unsigned long error);
  std::string explain(int reason) const;

  const TlsOptions& options_;
  const bool is_dialler_;
  State state_ = State::handshake;
  ByteView* input_ = nullptr;  // During a call that reads.
  std::vector<std::byte> output_;
  std::size_t output_written_ = 0;
  std::vector<Record> records_;
  std::size_t records_written_ = 0;
  std::uint64_t records_under_key_ = 0;  // In both directions.
  const std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace rpcenv
