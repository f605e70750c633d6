#include "rpcenv/stats/status_server.h"

#include <list>
#include <optional>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "rpcenv/stats/page.capnp.h"
#include "serialization/base/text.h"
#include "transport/net/io_threads.h"
#include "transport/net/transport_server.h"

namespace rpcenv::detail {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Request = http::request<http::empty_body>;
using Response = http::response<http::string_body>;

constexpr std::uint32_t max_request_size = 16384;
constexpr std::size_t max_visits = 128;
constexpr Duration time_to_ask = 5s;
constexpr Duration time_to_read = 30s;
constexpr Duration time_to_read_last = 1s;

Response respond(http::status status, std::string body, const char* type = "text/plain; charset=utf-8") {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, type);
  response.set(http::field::cache_control, "no-store");
  response.set("X-Content-Type-Options", "nosniff");
  response.set("Content-Security-Policy",
               "default-src 'none'; connect-src 'self'; img-src data:; script-src 'unsafe-inline'; "
               "style-src 'unsafe-inline'; frame-ancestors 'none'");
  if (status == http::status::method_not_allowed) response.set(http::field::allow, "GET, HEAD");
  response.keep_alive(false);
  response.prepare_payload();
  return response;
}

std::string page() {
  std::string script = "'use strict';\n";
  for (const capnp::Text::Reader part : PAGE_SCRIPTS.get()) script += part.cStr();
  return fmt::format(fmt::runtime(PAGE_HTML.get().cStr()), fmt::arg("style", PAGE_STYLE.get().cStr()),
                     fmt::arg("script", script));
}

// A page from elsewhere can make a browser ask loopback, but only under that page's own host name.
bool names_this_machine(const std::string& host, const std::string& own_name) try {
  const bool has_port = host.find(':') != std::string::npos && !host.ends_with(']');
  const RpcAddress address = RpcAddress::parse("spark://" + host + (has_port ? "" : ":80"));
  return address.is_loopback() || address == RpcAddress(own_name, address.port());
} catch (const RpcError&) {
  return host.empty();
}

}  // namespace

/// Each connection has one request and its response. All but the constructor and destructor run on `thread_`.
class StatusServer::Visits {
 public:
  Visits(const std::string& host, std::uint16_t port, Source source, Warnings& warnings)
      : host_(host),
        source_(std::move(source)),
        thread_("rpcenv-status", 1, {}),
        server_(thread_, {host, port, 0, 0, "spark.rpc.status.host", "change spark.rpc.status.port"}, {}) {
    if (!server_.is_on_loopback()) {
      warnings.log(fmt::format(
          "the status page on port {} is open to the network, with no secret (spark.rpc.status.host)", server_.port()));
    }
    server_.start([this](const IoContextPtr& /*io*/, Socket socket) { begin(std::move(socket)); },
                  [](const std::string& /*shortage*/) { return false; });
  }
  Visits(const Visits&) = delete;
  Visits& operator=(const Visits&) = delete;

  ~Visits() {  // NOLINT(bugprone-exception-escape): cancelling a timer cannot fail
    server_.stop();
    thread_.first()->post([this] {
      for (std::optional<Response> last; const VisitPtr& visit : std::list(visits_)) {
        if (!visit->awaits_end) {
          end(visit);
          continue;
        }
        if (!last) last = snapshot();
        end_after(time_to_read_last, visit);
        send(visit, *last, [] {});
      }
    });
    thread_.join();
  }

  std::uint16_t port() const { return server_.port(); }

 private:
  struct Visit {
    explicit Visit(Socket accepted) : socket(std::move(accepted)), timer(socket.get_executor()) {}

    Socket socket;
    asio::steady_timer timer;
    boost::beast::flat_buffer buffer{std::size_t{2} * max_request_size};
    http::request_parser<http::empty_body> parser;
    Response response;
    bool awaits_end = false;  // Of the env.
  };
  using VisitPtr = std::shared_ptr<Visit>;

  void begin(Socket socket) {
    // The oldest makes room, so that silent connections cannot lock the operator out.
    if (visits_.size() == max_visits) end(visits_.front());
    const VisitPtr visit = visits_.emplace_back(std::make_shared<Visit>(std::move(socket)));
    end_after(time_to_ask, visit);
    visit->parser.header_limit(max_request_size);
    http::async_read_header(visit->socket, visit->buffer, visit->parser,
                            [this, visit](error_code error, std::size_t /*bytes*/) { reply(visit, error); });
  }

  void reply(const VisitPtr& visit, error_code error) {
    if (!visit->socket.is_open() || (error && visit->buffer.size() == 0 && !visit->parser.got_some()))
      return end(visit);
    std::optional<Response> response =
        error == http::error::header_limit
            ? respond(http::status::request_header_fields_too_large, "a request has at most 16 KiB\n")
        : error ? respond(http::status::bad_request, error.message() + '\n')
                : answer(visit->parser.get());
    visit->awaits_end = !response;
    end_after(response ? time_to_read : std::chrono::years(1), visit);
    if (!response) return read_to_end(visit);
    send(visit, std::move(*response), [this, visit] {
      end_after(time_to_ask, visit);
      read_to_end(visit);
    });
  }

  static void send(const VisitPtr& visit, Response response, std::function<void()> then) {
    visit->response = std::move(response);
    if (visit->parser.get().method() == http::verb::head) visit->response.body().clear();
    http::async_write(visit->socket, visit->response,
                      [visit, then = std::move(then)](error_code error, std::size_t /*bytes*/) {
                        visit->response = {};
                        visit->socket.shutdown(Socket::shutdown_send, error);
                        then();
                      });
  }

  Response snapshot() const { return respond(http::status::ok, to_json(source_.stats()), "application/json"); }

  // Nothing if the answer is for the env's end.
  std::optional<Response> answer(const Request& request) const {
    if (server_.is_on_loopback() && !names_this_machine(request[http::field::host], host_)) {
      return respond(http::status::forbidden, "this server answers only as localhost (spark.rpc.status.host)\n");
    }
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return respond(http::status::method_not_allowed, "this server is read-only\n");
    }
    const std::string_view target = request.target();
    const std::string_view path = target.substr(0, target.find('?'));
    constexpr http::status ok = http::status::ok;
    if (path == "/") return respond(ok, page(), "text/html; charset=utf-8");
    if (path == "/status.json") return snapshot();
    if (path == "/last.json") return std::nullopt;
    if (path == "/metrics")
      return respond(ok, to_prometheus(source_.stats()), "text/plain; version=0.0.4; charset=utf-8");
    if (path != "/healthz") return respond(http::status::not_found, "try /, /status.json, /metrics or /healthz\n");
    return source_.is_stopping() ? respond(http::status::service_unavailable, "shutting down\n") : respond(ok, "ok\n");
  }

  // Closing with bytes unread would reset the connection, and the response might be lost.
  void read_to_end(const VisitPtr& visit) {
    visit->buffer.clear();
    visit->socket.async_read_some(
        visit->buffer.prepare(max_request_size),
        [this, visit](error_code error, std::size_t /*bytes*/) { error ? end(visit) : read_to_end(visit); });
  }

  void end_after(Duration limit, const VisitPtr& visit) {
    if (!visit->socket.is_open()) return;
    visit->timer.expires_after(limit);
    visit->timer.async_wait([this, visit](error_code error) {
      // A wait that was already due is not cancelled by the next.
      if (!error && visit->timer.expiry() <= asio::steady_timer::clock_type::now()) end(visit);
    });
  }

  void end(const VisitPtr& visit) {
    close_for_all(visit->socket);
    visit->timer.cancel();
    visits_.remove(visit);
  }

  const std::string host_;
  const Source source_;
  IoThreads thread_;
  TransportServer server_;
  std::list<VisitPtr> visits_;  // Oldest first.
};

StatusServer::StatusServer(const std::string& host, std::uint16_t port, Source source, Warnings& warnings)
    : visits_(std::make_unique<Visits>(host, port, std::move(source), warnings)) {}

StatusServer::~StatusServer() = default;

std::uint16_t StatusServer::port() const { return visits_->port(); }

}  // namespace rpcenv::detail
