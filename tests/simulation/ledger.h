#pragma once

#include <bitset>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include <fmt/format.h>

#include <rpcenv/sim.h>

namespace simulation {

using namespace std::chrono_literals;
using rpcenv::ErrorCode;
using rpcenv::RpcError;
using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

/// What the scenario can do to a cluster. Only these excuse a failure.
enum class Fault : std::uint8_t { cut, partition, freeze, crash, shutdown, disconnect, stop, slow_link, count };

/// What a handler does with an ask.
enum class Answer : std::uint8_t { reply, reply_and_send, reply_when_room, reply_later, fail, drop };

/// One message, and what became of it.
struct Entry {
  enum class Kind : std::uint8_t { send, waiting_send, ask };

  Kind kind = Kind::send;
  std::size_t from = 0;  ///< Hosts.
  std::size_t to = 0;
  std::size_t lane = 0;
  bool by_alias = false;  ///< Messages keep their order only among those to the same address.
  std::size_t size = 0;
  Duration timeout = Duration::max();
  bool waits_for_peer = false;
  Duration work = {};  ///< How long its handler blocks.
  Answer answer = Answer::reply;
  std::size_t reply_size = 0;

  TimePoint sent = {};
  bool is_cancelled = false;
  bool is_handled = false;
  bool is_followed_up = false;
  std::optional<TimePoint> decided = {};
  std::optional<RpcError> error = {};  ///< Of its call, or of its dead letter.
};

/// All messages and faults of one run, and the promises about each message. The text of a broken one begins with its
/// name.
class Ledger {
 public:
  static constexpr std::size_t small_reply = std::size_t{64} << 10U;
  static constexpr std::size_t max_message = std::size_t{1} << 20U;

  explicit Ledger(rpcenv::sim::Cluster& cluster) : cluster_(cluster) {}

  /// Handlers cannot throw to the test, so this keeps the first finding for `throw_if_broken`.
  template <typename... Values>
  void check(bool holds, fmt::format_string<Values...> text, Values&&... values) {
    if (!holds && finding_.empty()) cluster_.note(finding_ = fmt::format(text, std::forward<Values>(values)...));
  }
  void throw_if_broken() const;

  void note_fault(Fault fault, std::size_t a, std::size_t b) {
    faults_[std::minmax(a, b)].set(static_cast<std::size_t>(fault));
  }
  /// Whether one of `faults` has befallen either host, or the way between them, since `forgive_nothing`.
  bool had(std::initializer_list<Fault> faults, std::size_t a, std::size_t b) const;
  void forgive_nothing();
  void set_client_host(std::size_t host) { client_host_ = host; }

  /// Returns its serial number.
  std::size_t add(Entry entry);
  Entry& operator[](std::size_t serial) { return entries_.at(serial); }
  std::size_t size() const { return entries_.size(); }

  void on_handled(std::size_t serial);
  /// The outcome of its call, or the refusal of a plain send.
  void on_decided(std::size_t serial, const std::exception_ptr& error);
  void on_dead_letter(std::size_t serial, const RpcError& why);
  /// `host` has had this event about `peer`.
  void on_disconnected(std::size_t host, std::size_t peer, const RpcError& why);

  /// Once all has come to rest. No socket holds more than `socket_buffer`.
  void check_all_are_accounted_for(std::size_t socket_buffer);

 private:
  using Hosts = std::pair<std::size_t, std::size_t>;

  bool is_excused(const Entry& entry, const RpcError& error) const;
  bool had_only_clean_ends(const Entry& entry) const;
  bool excuses_end(ErrorCode code, std::size_t a, std::size_t b) const;
  void on_failed(std::size_t serial, const RpcError& error);

  rpcenv::sim::Cluster& cluster_;
  std::deque<Entry> entries_;
  std::size_t first_unchecked_ = 0;
  std::map<Hosts, std::bitset<static_cast<std::size_t>(Fault::count)>> faults_;
  std::map<Hosts, std::size_t> disconnects_;
  std::optional<std::size_t> client_host_;
  std::string finding_;
};

/// A message of about `size` bytes, each of which follows from `serial`.
rpcenv::Message<rpcenv::Bytes> make_body(std::string_view method, std::size_t serial, std::size_t size);
/// Nothing if it is damaged.
std::optional<std::size_t> serial_of(const rpcenv::Message<rpcenv::Bytes>& body);

}  // namespace simulation
