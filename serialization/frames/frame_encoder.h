#pragma once

#include "serialization/frames/frames.h"
#include "serialization/frames/write_batch.h"

namespace rpcenv {

/// Appends the bytes that open a stream.
void encode_magic(WriteBatch& out);

/// Appends `frame`, whose body the caller appends next. Names must be within their limit; a Close's text is cut to fit.
void encode(const Frame& frame, WriteBatch& out);
/// The two kinds that every message has, appended without Cap'n Proto's builder.
void encode(const frames::Request& request, std::size_t body_size, WriteBatch& out);
void encode(const frames::Reply& reply, std::size_t body_size, WriteBatch& out);
void encode(const frames::Item& item, std::size_t body_size, WriteBatch& out);

}  // namespace rpcenv
