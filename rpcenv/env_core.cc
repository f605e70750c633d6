#include "rpcenv/env_core.h"

#include <random>

#include "rpcenv/file_reader.h"
#include "rpcenv/handler_scope.h"
#include "rpcenv/hosted_endpoint.h"
#include "rpcenv/incoming_call.h"
#include "rpcenv/status/snapshot.h"
#include "rpcenv/verifier.h"
#include "serialization/log.h"
#include "serialization/refusals.h"

namespace rpcenv::detail {
namespace {

PeerId make_peer_id() {
  std::random_device entropy;
  return PeerId{std::uniform_int_distribution<std::uint64_t>(1)(entropy)};
}

TlsOptions tls_options(const RpcConf& conf) {
  if (!conf.secret.empty()) return {.security = Security::secret, .secret = conf.secret};
  return {.security = *conf.ssl_enabled ? Security::certificates : Security::none,
          .private_key = conf.ssl_private_key,
          .private_key_password = conf.ssl_private_key_password,
          .certificate_chain = conf.ssl_cert_chain,
          .trusted_certificates = conf.ssl_trusted_certificates,
          .need_client_certificate = conf.ssl_need_client_auth};
}

Transport::Options transport_options(const RpcConf& conf) {
  const ListenOptions listen{conf.bind_address,          static_cast<std::uint16_t>(conf.port),
                             conf.port_max_retries,      conf.backlog,
                             "spark.driver.bindAddress", "choose another port, or raise spark.port.maxRetries"};
  return {
      .protocol = {.id = make_peer_id(),
                   .name = conf.name,
                   .cluster = conf.cluster_name,
                   .release = std::string(version()),
                   .max_message_size = static_cast<std::size_t>(conf.max_message_size_mib) << 20U,
                   .inbox_limit = conf.max_inbox_size,
                   .outbox_limit = conf.max_outbox_size,
                   .reply_limit = conf.max_replies_size,
                   .max_peers = static_cast<std::size_t>(conf.max_peers),
                   .max_lanes = static_cast<std::size_t>(conf.max_lanes),
                   .max_handshakes = static_cast<std::size_t>(conf.max_handshakes),
                   .liveness_timeout = *conf.liveness_timeout,
                   .connection_timeout = *conf.connection_timeout},
      .listen = conf.client_mode ? std::nullopt : std::optional(listen),
      .advertised_host = conf.host,
      .advertised_port = static_cast<std::uint16_t>(conf.advertised_port),
      .sockets = {conf.send_buffer, conf.receive_buffer},
      .connect_timeout = *conf.connection_creation_timeout,
      .tls = tls_options(conf),
      .threads = static_cast<std::size_t>(*conf.io_threads),
      .poll = conf.poll_time,
  };
}

// There is no thread of the env's to run the handler on.
void fail_in_child(CompletionPtr completion) {
  Completion& target = *completion;
  auto fail = [completion = std::move(completion)] {
    completion->invoke(std::make_exception_ptr(ForkGuard::error()), nullptr);
  };
  target.place == Completion::Place::own_executor ? target.post(make_work(std::move(fail))) : fail();
}

}  // namespace

std::shared_ptr<EnvCore> EnvCore::start(const RpcConf& conf) try {
  const auto destroy = [](EnvCore* core) {
    if (!core->is_inherited()) delete core;
  };
  std::shared_ptr<EnvCore> core(new EnvCore(conf.resolved()), destroy);
  core->housekeeper_.start({[core] { core->give_back_memory(); }, [core] { core->terminate(); }});
  try {
    RpcEnv handle(core);
    start_verifier(handle, core);
    if (const auto port = core->conf_.status_port) core->start_status_server(*port);
    core->transport_.start();
  } catch (...) {
    core->shutdown();
    core->await_termination();
    throw;
  }
  flush_log();
  return core;
} catch (...) {
  rethrow_as_rpc_error("start the env");
}

EnvCore::EnvCore(RpcConf resolved)
    : conf_(std::move(resolved)),
      mailroom_(std::make_shared<Mailroom>(
          conf_.name, Dispatcher::Options{static_cast<std::size_t>(*conf_.dispatcher_threads), conf_.poll_time})),
      transport_(transport_options(conf_), mailroom_),
      endpoints_(mailroom_->dispatcher, transport_.context()),
      caller_(*this, conf_, *mailroom_, transport_.peers(), transport_.timer_thread()),
      files_(transport_.peers().self().address(), [this] { start_file_reader(); }),
      slow_warnings_(conf_.name),
      watchdog_(transport_.timer_thread(), [this] { return endpoints_.look_for_trouble(slow_warnings_); }) {}

void EnvCore::start_file_reader() {
  RpcEnv handle(shared_from_this());
  endpoints_.add(shared_from_this(), std::string(file_reader_name), make_file_reader(handle, files_),
                 EndpointTable::Owner::library);
}

void EnvCore::start_status_server(std::uint16_t port) {
  StatusServer::Source source{[this] { return take_snapshot(*this); }, [this] { return mailroom_->is_stopping(); }};
  status_server_.emplace(conf_.status_host, port, std::move(source), mailroom_->warnings);
  status_address_.emplace(conf_.status_host, status_server_->port());
}

void EnvCore::start(CallRequest request, CompletionPtr completion) {
  if (is_inherited()) return fail_in_child(std::move(completion));
  if (completion->place != Completion::Place::own_executor) mailroom_->check_can_call_back();
  if (completion->canceller) completion->canceller->env = weak_from_this();
  caller_.start(std::move(request), std::move(completion), HandlerScope::take_flush());
}

void EnvCore::start_reply(const std::shared_ptr<IncomingCall>& call, BodyPtr reply, CompletionPtr completion) {
  const auto route = std::make_shared<ReplyRoute>(call, call->sender());
  start({CallKind::reply, route, std::move(reply), 0, Duration::max()}, std::move(completion));
}

void Canceller::cancel() const {
  if (const auto core = env.lock(); core && !core->is_inherited()) core->caller().cancel(call);
}

void EnvCore::shutdown() {
  if (!mailroom().begin_shutdown()) return;
  endpoints_.stop_all(EndpointTable::Owner::user);
  persist([this] { caller_.fail_remote_asks(); });
  housekeeper_.begin_shutdown();
}

void EnvCore::give_back_memory() {
  persist([this] { mailroom_->pending.shrink(); });
  trim_memory();
}

void EnvCore::fail_all_calls() {
  caller_.fail_all();
  for (const auto& endpoint : endpoints_.all()) {
    for (const auto& other : endpoint->other_envs()) other->caller().fail_all_of(*endpoint);
  }
}

// Endpoints stop before connections close, so that their last messages go out, and they take no peer for lost.
void EnvCore::terminate() {
  // A handler that is blocked in a call of its own would otherwise hold up the end until that call's deadline.
  const Duration patience = std::max<Duration>(conf_.shutdown_timeout, std::chrono::milliseconds(50));
  while (!endpoints_.await_all(EndpointTable::Owner::user, after(now(), patience))) {
    persist([this] { fail_all_calls(); });
  }
  persist([this] { caller_.fail_asks(); });
  caller_.stop_timer();
  watchdog_.stop();
  transport_.stop(conf_.shutdown_timeout);
  status_server_.reset();
  endpoints_.stop_all(EndpointTable::Owner::library);
  endpoints_.await_all(EndpointTable::Owner::library, never);
  mailroom_->close();
  flush_log();
}

void EnvCore::await_termination() {
  if (mailroom().dispatcher.owns_this_thread()) {
    throw RpcError(ErrorCode::would_deadlock, "await_termination would wait for the thread that it is called on");
  }
  housekeeper_.await_end();
}

}  // namespace rpcenv::detail
