#include "rpcenv/settings/table.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <vector>

#include "rpcenv/settings/values.h"

namespace rpcenv::settings {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;
using C = RpcConf;

constexpr std::chrono::days century(36500);
constexpr int most_int = std::numeric_limits<int>::max();
constexpr int most_threads = 4096;
constexpr std::size_t least_bytes = 1024;
constexpr std::size_t most_bytes = std::size_t{1} << 40U;

std::vector<Setting> make_table() {
  return {
      {"spark.driver.host", host(&C::host), "the bind address or, if that is a wildcard, the machine's name",
       "The host that this env advertises. A wildcard is taken as the bind address."},
      {"spark.driver.bindAddress", host(&C::bind_address), "`spark.driver.host`, else `127.0.0.1`",
       "The address or host name that this env listens on."},
      {"spark.driver.port", integer(&C::port, 0, 65535), "", "The port to listen on. With 0 the system picks one."},
      {"spark.rpc.advertisedPort", integer(&C::advertised_port, 0, 65535), "",
       "The port that this env advertises, for port mapping. With 0 it is the one that it listens on; otherwise no "
       "further port is tried."},
      {"spark.port.maxRetries", integer(&C::port_max_retries, 0, 65535), "",
       "How many of the following ports to try if `spark.driver.port` is taken."},
      {"spark.rpc.clusterName", name(&C::cluster_name), "", "Envs with different cluster names refuse each other."},

      {"spark.network.timeout", duration(&C::network_timeout, 1ms, century), "`120s`",
       "The default of the ask, look-up, connection and liveness timeouts."},
      {"spark.rpc.askTimeout", duration(&C::ask_timeout, 1ms, century), "`spark.network.timeout`",
       "The deadline of an ask, or of a send that waits, unless the call has its own."},
      {"spark.rpc.lookupTimeout", duration(&C::lookup_timeout, 1ms, century), "`spark.network.timeout`",
       "The deadline of a look-up, a ping, a listing or a request for statistics, unless the call has its own."},
      {"spark.rpc.io.connectionTimeout", duration(&C::connection_timeout, 1ms, century), "`spark.network.timeout`",
       "How long the handshake of a new connection may take, and by default the connecting before it too."},
      {"spark.rpc.io.connectionCreationTimeout", duration(&C::connection_creation_timeout, 1ms, century),
       "`spark.rpc.io.connectionTimeout`", "How long resolving and connecting may take."},
      {"spark.rpc.livenessTimeout", duration(&C::liveness_timeout, 50ms, century),
       "`spark.network.timeout` if set, else `30s`",
       "A peer that is silent this long is lost. Peers are asked to send a ping whenever they have sent nothing for a "
       "third of it."},
      {"spark.rpc.shutdownTimeout", duration(&C::shutdown_timeout, 0ms, century), "",
       "How long a stop or a shutdown waits without progress: for accepted work to end, for peers to answer, and for "
       "them to take what is queued. What it gives up becomes dead letters and failed asks."},

      {"spark.rpc.message.maxSize", integer(&C::max_message_size_mib, 1, 2047, "MiB"), "",
       "The largest request or reply. One past the limit of either end fails with `too_large`."},
      {"spark.rpc.inbox.maxSize", size(&C::max_inbox_size, least_bytes, most_bytes), "",
       "The bytes that may be queued at one endpoint, beyond 256 KiB for each sender. Further messages wait at their "
       "senders."},
      {"spark.rpc.outbox.maxSize", size(&C::max_outbox_size, least_bytes, most_bytes), "",
       "The bytes that this env queues for any one endpoint that has no room for them yet. Past it `send` throws "
       "`overloaded`, and asks and `send_sync` wait."},
      {"spark.rpc.replies.maxSize", size(&C::max_replies_size, least_bytes, most_bytes), "",
       "The bytes of unsent replies to one peer, counting small and large ones apart. Past it, its asks are paused at "
       "the endpoints that made them."},
      {"spark.rpc.maxPeers", integer(&C::max_peers, 1, most_int), "",
       "How many peers may be connected, counting one that has gone until its messages are handled. Further ones are "
       "refused with `overloaded`."},
      {"spark.rpc.maxLanes", integer(&C::max_lanes, 16, most_int), "",
       "How many endpoints one peer may have messages queued for. Past it that peer loses its connection."},
      {"spark.rpc.maxWatches", integer(&C::max_watches, 1, most_int), "",
       "How many watches one peer may have on this env's endpoints, and how many look-ups that wait for a name. "
       "Further ones fail with `overloaded`."},
      {"spark.rpc.maxStreams", integer(&C::max_streams, 1, most_int), "",
       "How many streams one peer may have open to this env's endpoints, downloads included. Further ones fail with "
       "`overloaded`."},
      {"spark.rpc.streams.maxSize", size(&C::max_streams_size, least_bytes, most_bytes), "",
       "The bytes of unread items that the streams with one peer share, beyond 16 KiB for each. One stream gets at "
       "most half, which bounds what it carries in a round trip. Unsent items have the same limit."},
      {"spark.rpc.io.maxHandshakes", integer(&C::max_handshakes, 1, most_int), "",
       "How many accepted connections may be in their handshake. Past it the oldest is closed."},

      {"spark.executor.id", name(&C::executor_id), "",
       "This env's role: `driver`, or anything else for an executor. An executor ignores `spark.driver.host`, "
       "`bindAddress` and `port`."},
      {"spark.rpc.netty.dispatcher.numThreads", integer(&C::dispatcher_threads, 1, most_threads),
       "the usable cores, and at least 2",
       "How many threads run the endpoints that are not isolated, and the callbacks that belong to none."},
      {"spark.driver.rpc.netty.dispatcher.numThreads", integer(&C::driver_dispatcher_threads, 1, most_threads), "",
       "Overrides `spark.rpc.netty.dispatcher.numThreads` in a driver."},
      {"spark.executor.rpc.netty.dispatcher.numThreads", integer(&C::executor_dispatcher_threads, 1, most_threads), "",
       "Overrides `spark.rpc.netty.dispatcher.numThreads` in an executor."},
      {"spark.rpc.io.threads", integer(&C::io_threads, 1, most_threads), "one for 4 usable cores, from 1 to 8",
       "How many threads read and write sockets. Each connection belongs to one."},
      {"spark.rpc.pollTime", duration(&C::poll_time, 0ms, 10ms), "",
       "How long a thread polls for more work before it sleeps. It starts to poll when traffic is dense, and stops "
       "when a poll finds nothing or the cores are busy. 0 switches polling off, and so does a cgroup's CPU quota that "
       "is less than the cores which the process may run on."},
      {"spark.rpc.io.backLog", integer(&C::backlog, -1, most_int), "",
       "How many connections may wait to be accepted. Below 1 the system decides."},
      {"spark.rpc.io.sendBuffer", integer(&C::send_buffer, -1, most_int, "bytes"), "",
       "The size of each socket's send buffer. Below 1 the system decides."},
      {"spark.rpc.io.receiveBuffer", integer(&C::receive_buffer, -1, most_int, "bytes"), "",
       "The size of each socket's receive buffer. Below 1 the system decides."},

      {"spark.rpc.slowHandlerTime", duration(&C::slow_handler_time, 0ms, century), "",
       "A handler that runs this long counts as stuck and is warned of, as is a full inbox in which a message waits "
       "this long. 0 switches it off."},
      {"spark.rpc.status.port", integer(&C::status_port, 0, 65535), "",
       "Serve the status page and metrics on this port, or fail. With 0 the system picks one."},
      {"spark.rpc.status.host", host(&C::status_host), "`127.0.0.1`",
       "Where the status server listens. No secret protects it."},

      {"spark.authenticate.secret", secret(&C::secret), "",
       "The shared secret, of 16 bytes or more. With one, every connection is authenticated and encrypted."},
      {"spark.authenticate.secret.file", path(&C::secret_file), "",
       "A file that holds the secret. A last newline is not part of it."},
      {"spark.authenticate.secret.driver.file", path(&C::driver_secret_file), "",
       "Overrides `spark.authenticate.secret.file` in a driver."},
      {"spark.authenticate.secret.executor.file", path(&C::executor_secret_file), "",
       "Overrides `spark.authenticate.secret.file` in an executor."},
      {"spark.authenticate", boolean(&C::authenticate), "", "Refuse to start without a secret."},
      {"spark.network.crypto.enabled", boolean(&C::crypto_enabled), "`false`",
       "Refuse to start without a secret or certificates."},
      {"spark.authenticate.enableSaslEncryption", boolean(&C::sasl_encryption), "`false`",
       "Refuse to start without a secret or certificates. TLS is used in place of SASL."},
      {"spark.network.sasl.serverAlwaysEncrypt", boolean(&C::sasl_always_encrypt), "`false`",
       "Refuse to start without a secret or certificates. TLS is used in place of SASL."},

      {"spark.ssl.rpc.enabled", boolean(&C::ssl_enabled), "whether any other `spark.ssl.rpc.` key is set",
       "Authenticate and encrypt every connection with certificates."},
      {"spark.ssl.rpc.privateKey", path(&C::ssl_private_key), "", "This env's key, as PEM. Optional in client mode."},
      {"spark.ssl.rpc.privateKeyPassword", secret(&C::ssl_private_key_password), "",
       "The password of `spark.ssl.rpc.privateKey`, if that is encrypted."},
      {"spark.ssl.rpc.certChain", path(&C::ssl_cert_chain), "",
       "This env's certificate and then any intermediate ones, as PEM."},
      {"spark.ssl.rpc.trustedCertificates", path(&C::ssl_trusted_certificates), "`spark.ssl.rpc.certChain`",
       "The authorities to trust, as PEM."},
      {"spark.ssl.rpc.needClientAuth", boolean(&C::ssl_need_client_auth), "",
       "Require a trusted certificate of whoever dials this env."},
  };
}

// Spark's keys that are retired, tune the JVM, or ask for something that is always so here.
constexpr std::array passed_over = {
    "spark.rpc.connect.threads"sv,
    "spark.rpc.io.serverThreads"sv,
    "spark.rpc.io.clientThreads"sv,
    "spark.rpc.io.numConnectionsPerPeer"sv,
    "spark.rpc.io.enableTcpKeepAlive"sv,
    "spark.rpc.io.mode"sv,
    "spark.rpc.io.preferDirectBufs"sv,
    "spark.rpc.io.lazyFD"sv,
    "spark.rpc.io.enableVerboseMetrics"sv,
    "spark.rpc.io.maxRetries"sv,
    "spark.rpc.io.retryWait"sv,
    "spark.rpc.numRetries"sv,
    "spark.rpc.retry.wait"sv,
    "spark.rpc.sasl.timeout"sv,
    "spark.authenticate.secretBitLength"sv,
    "spark.ssl.rpc.protocol"sv,
    "spark.ssl.rpc.openSslEnabled"sv,
    "spark.ssl.rpc.trustStoreReloadingEnabled"sv,
    "spark.ssl.rpc.trustStoreReloadIntervalMs"sv,
    "spark.ssl.rpc.keyStorePassword"sv,
    "spark.ssl.rpc.keyPassword"sv,
    "spark.ssl.rpc.trustStorePassword"sv,
    "spark.ssl.rpc.keyStoreType"sv,
    "spark.ssl.rpc.trustStoreType"sv,
};

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::span<const Setting> table() {
  static const std::vector<Setting> settings = make_table();
  return settings;
}

const Setting* find(std::string_view key) {
  const auto found = std::ranges::find(table(), key, &Setting::key);
  return found == table().end() ? nullptr : &*found;
}

std::optional<std::string_view> cannot_honour(std::string_view key, std::string_view value) {
  value = trim(value);
  if (value.empty()) return std::nullopt;
  if (key == "spark.ssl.rpc.keyStore") {
    return "a Java key store cannot be read; convert it to PEM, and set spark.ssl.rpc.privateKey and "
           "spark.ssl.rpc.certChain";
  }
  if (key == "spark.ssl.rpc.trustStore") {
    return "a Java key store cannot be read; convert it to PEM, and set spark.ssl.rpc.trustedCertificates";
  }
  if (key == "spark.ssl.rpc.protocol" && value != "TLSv1.3" && value != "TLS")
    return "only TLSv1.3 is spoken; remove this key";
  if (key == "spark.ssl.rpc.enabledAlgorithms") return "the cipher suites are those of TLS 1.3; remove this key";
  return std::nullopt;
}

std::optional<std::string_view> correction(std::string_view key) {
  constexpr std::size_t longest_compared = 100;
  const bool is_among_ours =
      key.starts_with("spark.rpc.") || key.starts_with("spark.ssl.rpc.") || key.starts_with("spark.authenticate.");
  if (!is_among_ours || find(key) != nullptr || std::ranges::find(passed_over, key) != passed_over.end())
    return std::nullopt;
  return std::ranges::min_element(
             table(), {},
             [&](const Setting& setting) { return edit_distance(key.substr(0, longest_compared), setting.key); })
      ->key;
}

}  // namespace rpcenv::settings
