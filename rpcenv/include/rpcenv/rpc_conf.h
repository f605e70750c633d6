#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rpcenv {

class InterceptedCall;

/// Sees each call that an env makes, on the thread that makes it, and each that reaches one of its endpoints, on that
/// endpoint's thread. So it must be thread-safe, and should not block. It refuses a call by throwing: that fails with
/// `Ran::no`, and with the code of an `RpcError` or else `denied`. Calls that it makes itself are intercepted too.
using Interceptor = std::function<void(InterceptedCall&)>;

/// An env's settings. docs/configuration.md gives each one's meaning and limits under the key that is named here.
/// An absent value takes the default or fallback given there. Later releases add members at the end only.
struct RpcConf {
  using Duration = std::chrono::nanoseconds;  ///< The type of all times here.

  std::string name = "rpcenv";  ///< What logs, errors and peers call this env.
  std::string host = {};        ///< spark.driver.host
  int port = 0;                 ///< spark.driver.port
  bool client_mode = false;     ///< Do not listen. Peers can still call back, over connections that this env makes.

  std::string bind_address = {};  ///< spark.driver.bindAddress
  int advertised_port = 0;        ///< spark.rpc.advertisedPort
  int port_max_retries = 16;      ///< spark.port.maxRetries
  std::string cluster_name = {};  ///< spark.rpc.clusterName

  std::optional<Duration> network_timeout = {};              ///< spark.network.timeout
  std::optional<Duration> ask_timeout = {};                  ///< spark.rpc.askTimeout
  std::optional<Duration> lookup_timeout = {};               ///< spark.rpc.lookupTimeout
  std::optional<Duration> connection_timeout = {};           ///< spark.rpc.io.connectionTimeout
  std::optional<Duration> connection_creation_timeout = {};  ///< spark.rpc.io.connectionCreationTimeout
  std::optional<Duration> liveness_timeout = {};             ///< spark.rpc.livenessTimeout
  Duration shutdown_timeout = std::chrono::seconds(5);       ///< spark.rpc.shutdownTimeout

  int max_message_size_mib = 128;                         ///< spark.rpc.message.maxSize
  std::size_t max_inbox_size = std::size_t{32} << 20U;    ///< spark.rpc.inbox.maxSize
  std::size_t max_outbox_size = std::size_t{64} << 20U;   ///< spark.rpc.outbox.maxSize
  std::size_t max_replies_size = std::size_t{64} << 20U;  ///< spark.rpc.replies.maxSize
  int max_peers = 16384;                                  ///< spark.rpc.maxPeers
  int max_lanes = 65536;                                  ///< spark.rpc.maxLanes
  int max_handshakes = 1024;                              ///< spark.rpc.io.maxHandshakes

  std::string executor_id = {};                         ///< spark.executor.id
  std::optional<int> dispatcher_threads = {};           ///< spark.rpc.netty.dispatcher.numThreads
  std::optional<int> driver_dispatcher_threads = {};    ///< spark.driver.rpc.netty.dispatcher.numThreads
  std::optional<int> executor_dispatcher_threads = {};  ///< spark.executor.rpc.netty.dispatcher.numThreads
  std::optional<int> io_threads = {};                   ///< spark.rpc.io.threads
  Duration poll_time = std::chrono::microseconds(200);  ///< spark.rpc.pollTime
  int backlog = -1;                                     ///< spark.rpc.io.backLog
  int send_buffer = -1;                                 ///< spark.rpc.io.sendBuffer
  int receive_buffer = -1;                              ///< spark.rpc.io.receiveBuffer

  std::string secret = {};                       ///< spark.authenticate.secret
  std::string secret_file = {};                  ///< spark.authenticate.secret.file
  std::string driver_secret_file = {};           ///< spark.authenticate.secret.driver.file
  std::string executor_secret_file = {};         ///< spark.authenticate.secret.executor.file
  bool authenticate = false;                     ///< spark.authenticate
  std::optional<bool> crypto_enabled = {};       ///< spark.network.crypto.enabled
  std::optional<bool> sasl_encryption = {};      ///< spark.authenticate.enableSaslEncryption
  std::optional<bool> sasl_always_encrypt = {};  ///< spark.network.sasl.serverAlwaysEncrypt

  std::optional<bool> ssl_enabled = {};       ///< spark.ssl.rpc.enabled
  std::string ssl_private_key = {};           ///< spark.ssl.rpc.privateKey
  std::string ssl_private_key_password = {};  ///< spark.ssl.rpc.privateKeyPassword
  std::string ssl_cert_chain = {};            ///< spark.ssl.rpc.certChain
  std::string ssl_trusted_certificates = {};  ///< spark.ssl.rpc.trustedCertificates
  bool ssl_need_client_auth = false;          ///< spark.ssl.rpc.needClientAuth

  Duration slow_handler_time = std::chrono::seconds(10);  ///< spark.rpc.slowHandlerTime
  std::optional<int> status_port = {};                    ///< spark.rpc.status.port
  std::string status_host = {};                           ///< spark.rpc.status.host

  int max_watches = 131072;  ///< spark.rpc.maxWatches
  /// General keys such as spark.ssl.certChain, from `set` and `load`. They are the defaults for spark.ssl.rpc.*.
  std::map<std::string, std::string> general_ssl = {};

  int max_streams = 16384;                                ///< spark.rpc.maxStreams
  std::size_t max_streams_size = std::size_t{64} << 20U;  ///< spark.rpc.streams.maxSize
  std::vector<Interceptor> interceptors = {};             ///< In the order in which they run. No file can set them.

  /// Sets one member by its key. It ignores keys that are not rpcenv's, and logs a warning if one looks misspelled.
  /// Throws `invalid_argument`, naming the key and what was expected.
  void set(std::string_view key, std::string_view value);
  /// The same for each key of a Java properties file in UTF-8, such as spark-defaults.conf. An error names the line
  /// too, and leaves this object as it was.
  void load(const std::filesystem::path& file);

  /// These settings as an env would use them: fallbacks applied, the secret read, and all checked.
  /// Throws `invalid_argument` as the env would.
  RpcConf resolved() const;
  /// The keys and values of `resolved()`, without the secret or a password, in the form that `set` takes.
  std::map<std::string, std::string> settings() const;
  /// `settings()` as the lines of a properties file.
  std::string to_properties() const;
};

/// Reads a duration as settings spell it, such as "250ms" or "2min". A bare number is seconds.
/// Throws `invalid_argument`.
std::chrono::nanoseconds parse_duration(std::string_view text);

/// A fresh random secret of 256 bits, as text.
std::string make_secret();

/// The cores that this process may use: the least of its CPU affinity and its cgroup quotas, rounded up.
int usable_cores();

/// The version of the library, as MAJOR.MINOR.PATCH.
std::string_view version() noexcept;

}  // namespace rpcenv
