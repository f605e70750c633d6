#include "tests/simulation/run.h"

#include <algorithm>

#include "tests/support/test.capnp.h"

namespace simulation {
namespace {

// What a message is charged beyond its data, at most.
constexpr std::size_t overhead = 256;

}  // namespace

Run::Run(rpcenv::sim::Cluster& simulated) : cluster(simulated), members(2 + below(3)) {
  const auto any_limit = [this] { return std::size_t{1024} << below(11); };
  for (std::size_t host = 0; host < members.size(); ++host) {
    const std::string name(1, static_cast<char>('a' + host));
    // The last may be in client mode. Each other has a second address.
    members[host].conf = {.name = name,
                          .host = name,
                          .port = 1,
                          .client_mode = host + 1 == members.size() && one_in(2),
                          .bind_address = "alias-" + name,
                          .liveness_timeout = liveness_timeout,
                          .shutdown_timeout = 10s,  // Longer than any one handler works.
                          .max_message_size_mib = 1,
                          .max_inbox_size = any_limit(),
                          .max_outbox_size = any_limit(),
                          .max_replies_size = any_limit(),
                          .dispatcher_threads = 4,
                          .send_buffer = static_cast<int>(socket_buffer)};
    if (members[host].conf.client_mode) ledger->set_client_host(host);
    set_up(host, cluster.start(members[host].conf));
    members[host].first_id = env(host).self().id;
  }
}

void Run::set_up(std::size_t host, rpcenv::RpcEnv& started) {
  members[host].env = &started;
  members[host].client = std::make_shared<Client>(started, ledger);
  started.setup_endpoint("client", members[host].client);
  members[host].services = {};
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) start_service(host, lane);
}

void Run::restart(std::size_t host) {
  if (!env(host).await_termination(0s)) ledger->note_fault(Fault::crash, host, host);
  set_up(host, cluster.restart(env(host)));
}

void Run::start_service(std::size_t host, std::size_t lane) {
  std::shared_ptr<Service>& service = members[host].services.at(lane);
  if (service) return;
  service = std::make_shared<Service>(env(host), ledger);
  env(host).setup_endpoint(lanes.at(lane), service);
}

void Run::stop_service(std::size_t host, std::size_t lane) {
  ledger->note_fault(Fault::stop, host, host);
  if (const auto service = std::exchange(members[host].services.at(lane), nullptr)) service->stop();
}

Entry Run::any_entry(std::size_t from, std::size_t to) const {
  const auto any_size = [this](std::size_t most) { return below(one_in(2) ? 300 : one_in(3) ? most : 70'000); };
  constexpr std::array kinds{Entry::Kind::send, Entry::Kind::waiting_send, Entry::Kind::ask, Entry::Kind::ask};
  return {.kind = kinds.at(below(kinds.size())),
          .from = from,
          .to = to,
          .lane = below(lanes.size()),
          .by_alias = one_in(4),
          .size = any_size(largest_request),
          .work = one_in(8) ? within(one_in(6) ? 8000ms : 100ms) : 0ms,
          .answer = one_in(2) ? Answer::reply : static_cast<Answer>(below(static_cast<std::size_t>(Answer::drop) + 1)),
          .reply_size = one_in(200) ? Ledger::max_message : any_size(700'000)};
}

// A ref that was made for an earlier env at the same address must work too.
rpcenv::RpcEndpointRef Run::ref_for(const Entry& entry) const {
  const Member& target = members[entry.to];
  if (target.conf.client_mode)
    return make_ref(env(entry.from), lanes.at(entry.lane), target.env->self().id, std::nullopt);
  const rpcenv::RpcAddress address(entry.by_alias ? target.conf.bind_address : target.conf.host, target.conf.port);
  return make_ref(env(entry.from), lanes.at(entry.lane), one_in(3) ? target.first_id : target.env->self().id, address);
}

void Run::flood(const Entry& entry) {
  const std::size_t credit = window + std::max(members[entry.to].conf.max_inbox_size, largest_request + overhead);
  members[entry.from].client->flood(ref_for(entry), entry,
                                    credit + std::max(members[entry.from].conf.max_outbox_size, entry.size));
}

void Run::watch(std::size_t host, std::size_t target, std::size_t lane) {
  const std::shared_ptr<Service>& service = members[target].services.at(lane);
  if (!service || members[target].conf.client_mode) return;
  const auto message = rpcenv::make_message<test::Introduce>(
      [&](test::Introduce::Builder introduce) { service->self().write_to(introduce.initRef()); });
  const auto watch = watches_.emplace_back(std::make_shared<Watch>(Watch{members[host].client, service, host, target}));
  watch->watcher->watch(
      env(host).ref(message->getRef()), [book = ledger, weak = std::weak_ptr(watch)](const RpcError& why) {
        const auto fired = weak.lock();
        using enum Fault;
        const bool has_cause =
            why.code() == ErrorCode::endpoint_stopped
                ? fired->watched->has_stopped() || book->had({crash}, fired->target, fired->target)
                : book->had({cut, partition, freeze, crash, shutdown, disconnect}, fired->host, fired->target);
        book->check(++fired->fired == 1 && has_cause, "watch: one fires twice, or without cause: {}", why.what());
      });
}

void Run::run_for(Duration time) {
  cluster.run_for(time);
  check_inboxes(members[below(members.size())]);
  ledger->throw_if_broken();
}

// A connection that has ended may have left its window's worth behind.
void Run::check_inboxes(const Member& member) const {
  const rpcenv::EnvStats stats = member.env->stats();
  if (ledger->had({Fault::freeze}, host_of(stats.self), host_of(stats.self))) return;
  const std::size_t bound =
      std::max(member.conf.max_inbox_size, largest_request + overhead) + (1 + member.client->connects()) * window;
  for (const rpcenv::EndpointStats& endpoint : stats.endpoints) {
    ledger->check(endpoint.queued_bytes <= bound, "memory: the inbox of {} holds {} bytes, past its bound of {}",
                  endpoint.name, endpoint.queued_bytes, bound);
  }
}

void Run::check_watches() const {
  for (const auto& watch : watches_) {
    const bool is_gone = std::ranges::count(members[watch->target].services, watch->watched) == 0;
    ledger->check(!is_gone || watch->fired == 1 || watch->watcher != members[watch->host].client,
                  "watch: one has not fired");
  }
}

void Run::come_to_rest() {
  try {
    cluster.run_until_idle();
    cluster.run_for(3 * liveness_timeout);
    cluster.run_until_idle();
  } catch (const rpcenv::sim::Error& error) {
    ledger->check(false, "no stall: {}", error.what());
  }
  ledger->check_all_are_accounted_for(socket_buffer);
  check_watches();
  for (const Member& member : members) {
    for (const rpcenv::PeerStats& peer : member.env->stats().peers) {
      ledger->check(peer.outbox_bytes + peer.unsent_reply_bytes + peer.pending_asks == 0,
                    "no stall: {} still has something for {}", member.conf.name, peer.peer.name());
    }
  }
  ledger->throw_if_broken();
}

}  // namespace simulation
