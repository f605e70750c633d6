#include "tests/simulation/ledger.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace simulation {

using enum Fault;

rpcenv::Message<rpcenv::Bytes> make_body(std::string_view method, std::size_t serial, std::size_t size) {
  std::string data(sizeof(serial) + size, static_cast<char>(serial));
  std::memcpy(data.data(), &serial, sizeof(serial));
  return rpcenv::make_bytes(method, data);
}

std::optional<std::size_t> serial_of(const rpcenv::Message<rpcenv::Bytes>& body) {
  std::size_t serial = 0;
  std::memcpy(&serial, data_of(body).data(), sizeof(serial));
  const std::string_view rest = data_of(body).substr(sizeof(serial));
  const bool is_whole = rest.empty() || (rest.front() == static_cast<char>(serial) && rest.starts_with(rest.substr(1)));
  return is_whole ? std::optional(serial) : std::nullopt;
}

void Ledger::throw_if_broken() const {
  if (!finding_.empty()) throw std::runtime_error(finding_);
}

bool Ledger::had(std::initializer_list<Fault> faults, std::size_t a, std::size_t b) const {
  return std::ranges::any_of(std::array<Hosts, 3>{{{a, a}, {b, b}, std::minmax(a, b)}}, [&](const Hosts& hosts) {
    const auto found = faults_.find(hosts);
    return found != faults_.end() &&
           std::ranges::any_of(faults, [&](Fault fault) { return found->second[static_cast<std::size_t>(fault)]; });
  });
}

void Ledger::forgive_nothing() {
  faults_.clear();
  disconnects_.clear();
  client_host_.reset();
}

std::size_t Ledger::add(Entry entry) {
  entry.sent = cluster_.now();
  entries_.push_back(std::move(entry));
  return entries_.size() - 1;
}

void Ledger::on_handled(std::size_t serial) {
  Entry& entry = entries_.at(serial);
  check(!std::exchange(entry.is_handled, true), "at most once: message {} is handled twice", serial);
  check(!entry.error || entry.error->ran() != rpcenv::Ran::no,
        "ran: message {} is handled after it was said not to run", serial);
}

void Ledger::on_decided(std::size_t serial, const std::exception_ptr& error) {
  Entry& entry = entries_.at(serial);
  check(!std::exchange(entry.decided, cluster_.now()), "decided once: call {} is decided twice", serial);
  check(cluster_.now() - entry.sent <= entry.timeout || had({freeze}, entry.from, entry.from),
        "decided once: call {} has outlasted its deadline", serial);
  if (error) return on_failed(serial, RpcError::from(error));
  if (entry.kind != Entry::Kind::ask) return;
  check(entry.is_handled && entry.answer < Answer::fail, "decided once: ask {} has a reply that no handler made",
        serial);
  check(!entry.is_followed_up || entry.reply_size >= small_reply - 100,
        "order: the reply to ask {} came after what its env sent next", serial);
}

void Ledger::on_dead_letter(std::size_t serial, const RpcError& why) {
  const Entry& entry = entries_.at(serial);
  check(!entry.error && !entry.is_handled && entry.kind != Entry::Kind::ask,
        "at most once: dead letter {} has another fate too", serial);
  on_failed(serial, why);
}

void Ledger::on_failed(std::size_t serial, const RpcError& error) {
  Entry& entry = entries_.at(serial);
  entry.error = error;
  check(error.ran() == rpcenv::Ran::maybe || entry.is_handled == (error.ran() == rpcenv::Ran::yes),
        "ran: it is wrong in the failure of message {}: {}", serial, error.what());
  const bool has_given_up = error.code() == ErrorCode::timeout || error.code() == ErrorCode::cancelled ||
                            error.code() == ErrorCode::env_stopped;
  check(error.ran() != rpcenv::Ran::maybe || has_given_up || !had_only_clean_ends(entry),
        "a clean end: it is not known whether message {} has run: {}", serial, error.what());
  check(is_excused(entry, error), "no needless failure: nothing explains that of message {}: {}", serial, error.what());
}

bool Ledger::had_only_clean_ends(const Entry& entry) const {
  return !had({cut, partition, freeze, crash, disconnect}, entry.from, entry.to);
}

bool Ledger::is_excused(const Entry& entry, const RpcError& error) const {
  const auto had_any = [&](std::initializer_list<Fault> faults) { return had(faults, entry.from, entry.to); };
  switch (error.code()) {
    case ErrorCode::timeout:
      return cluster_.now() - entry.sent >= entry.timeout;
    case ErrorCode::cancelled:
      return entry.is_cancelled || had({shutdown}, entry.from, entry.from);
    case ErrorCode::handler_failed:
      return entry.answer == Answer::fail || had_any({crash});
    case ErrorCode::no_reply:
      return entry.answer == Answer::drop || (entry.answer >= Answer::reply_when_room && had_any({stop, shutdown}));
    case ErrorCode::too_large:
      return entry.reply_size >= max_message;
    case ErrorCode::overloaded:
      return error.ran() == rpcenv::Ran::no ? entry.kind == Entry::Kind::send : entry.answer == Answer::reply_later;
    case ErrorCode::not_found:
    case ErrorCode::endpoint_stopped:
      return had({stop, shutdown}, entry.to, entry.to);
    case ErrorCode::env_stopped:
      return had({shutdown, crash}, entry.from, entry.from);
    case ErrorCode::unreachable:
      return entry.to == client_host_ || had_any({disconnect, shutdown}) ||
             excuses_end(ErrorCode::peer_lost, entry.from, entry.to);
    default:
      return excuses_end(error.code(), entry.from, entry.to);
  }
}

bool Ledger::excuses_end(ErrorCode code, std::size_t a, std::size_t b) const {
  if (code == ErrorCode::peer_lost) return had({cut, partition, freeze, crash}, a, b);
  if (code == ErrorCode::disconnected) return had({disconnect}, a, b);
  return code == ErrorCode::peer_stopped && had({shutdown}, a, b);
}

void Ledger::on_disconnected(std::size_t host, std::size_t peer, const RpcError& why) {
  ++disconnects_[{host, peer}];
  const std::string_view text = why.what();
  check(text.find("broke the protocol") == std::string_view::npos, "protocol: {}", text);
  check(excuses_end(why.code(), host, peer), "healthy peers stay: nothing explains this event at host {}: {}", host,
        text);
}

void Ledger::check_all_are_accounted_for(std::size_t socket_buffer) {
  std::map<Hosts, std::vector<std::size_t>> vanished;
  for (; first_unchecked_ < entries_.size(); ++first_unchecked_) {
    const Entry& entry = entries_[first_unchecked_];
    check(entry.decided || had({crash, shutdown}, entry.from, entry.from), "decided once: call {} is never decided",
          first_unchecked_);
    if (entry.kind == Entry::Kind::ask || entry.is_handled || entry.error || !entry.decided ||
        had({crash}, entry.from, entry.to))
      continue;
    check(!had_only_clean_ends(entry), "a clean end: message {} has vanished", first_unchecked_);
    if (had({shutdown}, entry.from, entry.from)) continue;  // Its sender hears of no disconnect.
    check(disconnects_[{entry.from, entry.to}] > 0, "no silent drop: message {} has vanished, with no event",
          first_unchecked_);
    vanished[{entry.from, entry.to}].push_back(entry.size);
  }
  // Each end loses what its socket held, of which one message may have arrived in part. One that disconnects reads on.
  for (auto& [hosts, sizes] : vanished) {
    const std::size_t ends = std::min(disconnects_[hosts], sizes.size());
    std::ranges::sort(sizes);
    const std::size_t bytes = std::reduce(sizes.begin(), sizes.end() - static_cast<std::ptrdiff_t>(ends));
    check(bytes <= ends * socket_buffer || had({disconnect}, hosts.first, hosts.second),
          "no silent drop: {} bytes from host {} have vanished, which is more than its sockets held", bytes,
          hosts.first);
  }
}

}  // namespace simulation
