#include "tests/simulation/world.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace simulation {
namespace {

constexpr std::size_t socket_buffer = 6000;

}  // namespace

void World::throw_if_broken() const {
  if (!fault_.empty()) throw Broken(fault_);
}

void World::connect(PeerTable& dialler, PeerTable& acceptor, const RpcAddress& address) {
  const std::array ends{std::make_shared<Socket>(), std::make_shared<Socket>()};
  ends[0]->session = dialler.attach(ends[0], address, address);
  ends[1]->session = acceptor.attach(ends[1], std::nullopt, address);
  ends[0]->owner = &dialler;
  ends[1]->owner = &acceptor;
  ends[0]->other = ends[1];
  ends[1]->other = ends[0];
  sockets_.insert(sockets_.end(), ends.begin(), ends.end());
}

bool World::step() {
  bool is_busy = false;
  for (const auto& socket : sockets_) is_busy = (socket->session && step(*socket)) || is_busy;
  sockets_.remove_if([](const auto& socket) { return !socket->session; });
  return is_busy;
}

bool World::step(Socket& socket) {
  const bool can_read = now_ >= socket.stalled_until && (!socket.incoming.empty() || socket.input_has_ended);
  if (!can_read && !socket.is_flushing && !socket.is_aborted && now_ < socket.session->next_tick()) return false;
  if (one_in(3)) return true;
  const bool has_written = socket.is_flushing && write(socket);
  // A real socket gives up soon on a peer that does not take its farewell.
  const bool gives_up = socket.session->has_ended() && !has_written && one_in(50);
  if (socket.is_aborted || gives_up || (can_read && socket.incoming.empty())) {
    close(socket);
    return true;
  }
  if (can_read) read(socket);
  const bool ticks = now_ >= socket.session->next_tick();
  if (ticks) socket.session->tick();
  return has_written || can_read || ticks;
}

bool World::write(Socket& socket) {
  const auto other = socket.other.lock();
  const bool is_heard = other && !other->is_deaf && !other->input_has_ended;
  const bool has_ended = socket.session->has_written_all();
  const bool needs_batch = socket.batch.empty();
  const bool is_idle = needs_batch && !socket.session->take(socket.batch);
  if (is_idle) socket.is_flushing = false;
  socket.session->announce();
  if (is_idle) {
    if (has_ended && is_heard) other->input_has_ended = true;
    return true;
  }

  const std::size_t before = socket.batch.size();
  for (std::array<ByteView, 1> piece; socket.batch.peek(piece) > 0;) {
    const std::size_t size = std::min(piece[0].size(), is_heard ? socket_buffer - other->incoming.size() : SIZE_MAX);
    if (size == 0) break;
    if (is_heard) other->incoming.append(reinterpret_cast<const char*>(piece[0].data()), size);
    note_requests(socket, piece[0].first(size));
    socket.batch.consume(size);
    socket.bytes_written += size;
  }
  return socket.batch.size() < before;
}

void World::note_requests(Socket& socket, ByteView written) {
  for (Frame frame; socket.tap.read_body(written) && socket.tap.next(written, frame);) {
    if (const auto* request = std::get_if<frames::Request>(&frame.kind)) carried_.insert(request->type);
  }
}

void World::read(Socket& socket) {
  const std::size_t size = one_in(3) ? 1 + below(socket.incoming.size()) : socket.incoming.size();
  const ByteView bytes = std::as_bytes(std::span(socket.incoming)).first(size);
  const BodySpace space = one_in(2) ? socket.session->body_space() : BodySpace();
  const std::size_t placed = std::min(size, space.bytes.size());
  std::ranges::copy(bytes.first(placed), space.bytes.begin());
  socket.session->receive(bytes.subspan(placed), placed);
  socket.incoming.erase(0, size);
}

void World::close(Socket& socket) {
  if (const auto other = socket.other.lock(); other && !other->is_deaf) other->input_has_ended = true;
  std::exchange(socket.session, nullptr)
      ->on_closed({ErrorCode::peer_lost, "the connection closed"}, socket.batch, socket.bytes_written);
}

TimePoint World::next_tick() const {
  TimePoint next = never;
  for (const auto& socket : sockets_) {
    if (!socket->session) continue;
    next = std::min({next, socket->session->next_tick(), socket->stalled_until > now_ ? socket->stalled_until : never});
  }
  return next;
}

Socket* World::any_socket() {
  if (sockets_.empty()) return nullptr;
  Socket* socket = std::next(sockets_.begin(), static_cast<std::ptrdiff_t>(below(sockets_.size())))->get();
  return socket->session ? socket : nullptr;
}

void World::cut_one() {
  Socket* socket = any_socket();
  if (socket == nullptr) return;
  if (const auto other = socket->other.lock(); other && one_in(2)) other->is_deaf = true;
  close(*socket);
}

void World::stall_one(Duration time) {
  if (Socket* socket = any_socket()) socket->stalled_until = now_ + time;
}

void World::close_all_of(const PeerTable& table, bool silently) {
  for (const auto& socket : sockets_) {
    if (socket->owner != &table || !socket->session) continue;
    if (const auto other = socket->other.lock(); other && silently) other->is_deaf = true;
    close(*socket);
  }
}

}  // namespace simulation
