#include "transport/flow/stream.h"

#include "serialization/base/freed_memory.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {

// With its call, its queues and its coroutine, an end takes about this much.
Stream::~Stream() { note_freed(std::size_t{4} << 10U); }

void Stream::attach(Link& link, StreamEndId id) {
  const std::lock_guard lock(mutex_);
  if (link_ != nullptr || is_closed_) return;
  link.streams().add(id, shared_from_this());
  link_ = &link;
  id_ = id;
  reader.attach(link.shared_from_this(), id);
  writer.attach(link.shared_from_this(), id);
}

bool Stream::detach() {
  const std::lock_guard lock(mutex_);
  if (is_closed_ || reader.has_heard() || writer.has_heard()) return false;
  leave_link();
  return true;
}

void Stream::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  leave_link();
}

void Stream::leave_link() {
  if (link_ != nullptr) std::exchange(link_, nullptr)->streams().remove(id_);
}

}  // namespace rpcenv
