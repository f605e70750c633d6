#include "rpcenv/api/env_core.h"

#include "dispatcher/runtime/log.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/files/file_reader.h"
#include "rpcenv/settings/cpu_share.h"
#include "rpcenv/verifier/verifier.h"

namespace rpcenv::detail {
namespace {

TlsOptions tls_options(const RpcConf& conf) {
  if (!conf.secret.empty()) return {.security = Security::secret, .secret = conf.secret};
  return {.security = *conf.ssl_enabled ? Security::certificates : Security::none,
          .private_key = conf.ssl_private_key,
          .private_key_password = conf.ssl_private_key_password,
          .certificate_chain = conf.ssl_cert_chain,
          .trusted_certificates = conf.ssl_trusted_certificates,
          .need_client_certificate = conf.ssl_need_client_auth};
}

Duration poll_time(const RpcConf& conf) {
  return conf.poll_time > Duration::zero() && !cpu_share().is_throttled ? conf.poll_time : Duration::zero();
}

NetworkOptions network_options(const RpcConf& conf, Duration poll) {
  const ListenOptions listen{conf.bind_address,          static_cast<std::uint16_t>(conf.port),
                             conf.port_max_retries,      conf.backlog,
                             "spark.driver.bindAddress", "choose another port, or raise spark.port.maxRetries"};
  return {.listen = conf.client_mode ? std::nullopt : std::optional(listen),
          .sockets = {conf.send_buffer, conf.receive_buffer},
          .connect_timeout = *conf.connection_creation_timeout,
          .tls = tls_options(conf),
          .threads = static_cast<std::size_t>(*conf.io_threads),
          .poll = poll};
}

TransportOptions transport_options(const RpcConf& conf, PeerId id, std::uint16_t bound_port) {
  const int port = conf.advertised_port != 0 ? conf.advertised_port : bound_port;
  return {.id = id,
          .name = conf.name,
          .cluster = conf.cluster_name,
          .release = std::string(version()),
          .address = conf.client_mode ? std::nullopt : std::optional(RpcAddress(conf.host, port)),
          .max_message_size = static_cast<std::size_t>(conf.max_message_size_mib) << 20U,
          .inbox_limit = conf.max_inbox_size,
          .outbox_limit = conf.max_outbox_size,
          .reply_limit = conf.max_replies_size,
          .max_peers = static_cast<std::size_t>(conf.max_peers),
          .max_lanes = static_cast<std::size_t>(conf.max_lanes),
          .max_handshakes = static_cast<std::size_t>(conf.max_handshakes),
          .liveness_timeout = *conf.liveness_timeout,
          .connection_timeout = *conf.connection_timeout,
          .max_streams = static_cast<std::size_t>(conf.max_streams),
          .stream_limit = conf.max_streams_size};
}

}  // namespace

std::shared_ptr<EnvCore> EnvCore::start(const RpcConf& conf, std::shared_ptr<Platform> platform) try {
  const auto destroy = [](EnvCore* core) {
    if (!core->state_.is_inherited()) delete core;
  };
  std::shared_ptr<EnvCore> core(new EnvCore(conf, std::move(platform)), destroy);
  core->caller_.set_self(std::shared_ptr<Caller>(core, &core->caller_));
  core->housekeeper_.start({[core] { core->give_back_memory(); }, [core] { core->terminate(); }});
  try {
    core->start_services();
  } catch (...) {
    core->shutdown();
    core->await_termination();
    throw;
  }
  flush_log();
  return core;
} catch (const std::system_error& error) {
  throw RpcError(ErrorCode::io_error, "cannot start the env: " + error.code().message());
}

EnvCore::EnvCore(const RpcConf& given, std::shared_ptr<Platform> platform)
    : platform_(std::move(platform)),
      conf_(given.resolved()),
      given_dispatcher_threads_(given.dispatcher_threads),
      given_io_threads_(given.io_threads),
      warnings_(conf_.name, *platform_),
      slow_warnings_(conf_.name, *platform_),
      loops_(platform_->runtime(), static_cast<std::size_t>(*conf_.dispatcher_threads), poll_time(conf_)),
      dead_letters_(state_, loops_.shared(), warnings_),
      transport_(make_transport()),
      caller_(conf_, state_, *platform_, transport_, loops_, warnings_,
              [this](std::string_view name) {
                const auto endpoint = dispatcher_.find(name);
                return endpoint ? endpoint->inbox().shared_from_this() : nullptr;
              }),
      endpoints_(dispatcher_, loops_, transport_.context()),
      watchdog_(transport_.network(), [this] { return endpoints_.look_for_trouble(slow_warnings_); }),
      endpoint_host_{state_, caller_, endpoints_, dead_letters_, warnings_, watchdog_},
      stats_sources_{caller_, endpoints_, dead_letters_, disconnects_, transport_.context()},
      files_(state_, self().address(), [this] { start_file_reader(); }) {}

Transport EnvCore::make_transport() {
  const std::shared_ptr<Runtime> runtime = platform_->runtime();
  auto network = platform_->open_network(network_options(conf_, loops_.poll_time()),
                                         [this](const std::string& text) { warnings_.log(text); });
  const PeerId id{std::max<std::uint64_t>(runtime->random(), 1)};
  TransportOptions options = transport_options(conf_, id, network->port());
  return {runtime, std::move(network), std::move(options),
          std::make_shared<ArrivalRouter>(dispatcher_, caller_, dead_letters_, disconnects_, warnings_)};
}

void EnvCore::start_services() {
  RpcEnv handle(shared_from_this());
  start_verifier(handle, endpoints_, stats_sources_, loops_.internal());
  if (conf_.status_port) {
    StatusServer::Source source{[this] { return stats(); }, [this] { return state_.is_stopping(); }};
    status_server_.emplace(conf_.status_host, *conf_.status_port, std::move(source), warnings_);
    status_address_.emplace(conf_.status_host, status_server_->port());
  }
  if (!conf_.secret.empty() || *conf_.ssl_enabled)
    platform_->before_tls_cleanup(std::shared_ptr<const std::function<void()>>(shared_from_this(), &end_at_exit_));
  transport_.start();
}

void EnvCore::start_file_reader() {
  RpcEnv handle(shared_from_this());
  endpoints_.add(std::string(file_reader_name), make_file_reader(handle, files_), EndpointTable::Owner::library);
}

RpcConf EnvCore::conf_for_workers() const {
  RpcConf conf = conf_;
  conf.dispatcher_threads = given_dispatcher_threads_;
  conf.io_threads = given_io_threads_;
  return conf;
}

std::string EnvCore::next_group_name() {
  const int number = ++groups_;
  return number == 1 ? "rpcenv.workers" : fmt::format("rpcenv.workers.{}", number);
}

void EnvCore::give_back_memory() {
  caller_.shrink();
  trim_memory();
}

void EnvCore::shutdown(Duration limit) {
  if (unless_inherited(shutdown_).begin(limit)) housekeeper_.begin_shutdown();
}

void EnvCore::crash() {
  state_.crash();
  loops_.discard_messages();
  shutdown(Duration::zero());
  caller_.abort_at(ShutdownStep::endpoints_stopped);
  caller_.abort_at(ShutdownStep::given_up);
}

void EnvCore::terminate() {
  shutdown_.stop_endpoints();
  caller_.stop_alarm();
  watchdog_.stop();
  shutdown_.flush();
  status_server_.reset();
  endpoints_.stop_verifier();
  caller_.completions().close();
  dead_letters_.close();
  loops_.stop();
  flush_log();
}

void EnvCore::end_at_exit() {
  if (state_.is_inherited()) return;
  shutdown();
  if (!loops_.owns_this_thread()) await_termination();
}

bool EnvCore::await_termination(Duration limit) {
  if (unless_inherited(loops_).owns_this_thread()) {
    throw RpcError(ErrorCode::would_deadlock, "await_termination would wait for the thread that it is called on");
  }
  return housekeeper_.await_end(after(caller_.now(), limit));
}

}  // namespace rpcenv::detail
