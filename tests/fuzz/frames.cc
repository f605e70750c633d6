// Any stream, split anywhere, gives frames or an RpcError.
#include <rpcenv/rpc_error.h>

#include "serialization/frames/frame_decoder.h"
#include "serialization/frames/frame_encoder.h"
#include "tests/fuzz/input.h"

void fuzz(std::string_view input) try {
  if (input.empty()) return;
  const std::size_t piece_size = 1 + static_cast<unsigned char>(input.back());
  const std::string stream = std::string(rpcenv::wire_magic) += input;
  rpcenv::FrameDecoder decoder;
  rpcenv::WriteBatch again;
  for (std::size_t offset = 0; offset < stream.size(); offset += piece_size) {
    rpcenv::ByteView piece = std::as_bytes(std::span(std::string_view(stream).substr(offset, piece_size)));
    while (decoder.read_body(piece)) {
      const auto frame = decoder.next(piece);
      if (!frame) break;
      encode(*frame, again);
    }
  }
} catch (const rpcenv::RpcError&) {
  return;
}
