// Traces a request through three processes with opentelemetry-cpp, and prints the spans of each.
//
//     tracing store            prints its URL, and serves until standard input closes
//     tracing front STORE_URL  the same
//     tracing client FRONT_URL
#include <opentelemetry/exporters/ostream/span_exporter_factory.h>
#include <opentelemetry/sdk/trace/simple_processor_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>

#include <iostream>
#include <limits>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

namespace asio = boost::asio;
namespace otel = opentelemetry;
using otel::nostd::string_view;

// Lets OpenTelemetry read and write a call's headers.
class Carrier final : public otel::context::propagation::TextMapCarrier {
 public:
  explicit Carrier(rpcenv::Headers& headers) : headers_(headers) {}

  string_view Get(string_view key) const noexcept override {
    const auto found = headers_.find(std::string(key));
    return found == headers_.end() ? "" : string_view(found->second);
  }
  void Set(string_view key, string_view value) noexcept override { headers_[std::string(key)] = std::string(value); }

 private:
  rpcenv::Headers& headers_;
};

// Each call gets a span below the one in its headers, and takes that one's place there. The library passes those
// headers from a handler's call to the calls that it makes, so the handlers need know nothing of tracing.
rpcenv::Interceptor trace_with(otel::nostd::shared_ptr<otel::trace::Tracer> tracer) {
  return [tracer = std::move(tracer)](rpcenv::InterceptedCall& call) {
    if (call.endpoint == "endpoint-verifier") return;
    Carrier carrier(call.headers);
    otel::trace::propagation::HttpTraceContext format;
    otel::context::Context context;
    otel::trace::StartSpanOptions options;
    options.parent = otel::trace::GetSpan(format.Extract(carrier, context))->GetContext();
    options.kind = call.is_incoming ? otel::trace::SpanKind::kServer : otel::trace::SpanKind::kClient;
    const auto span = tracer->StartSpan((call.is_incoming ? "serve-" : "ask-") + call.endpoint, options);
    format.Inject(carrier, otel::trace::SetSpan(context, span));
    call.after([span](const rpcenv::CallOutcome& outcome) {
      if (outcome.error) span->SetStatus(otel::trace::StatusCode::kError, outcome.error->what());
      span->End();
    });
  };
}

asio::awaitable<void> get_twice(rpcenv::RpcEndpointRef store, rpcenv::Message<rpcenv::Bytes> request,
                                rpcenv::RpcCallContext<rpcenv::Bytes> call) {
  co_await store.ask(request, asio::use_awaitable);
  call.reply(co_await store.ask(request, asio::use_awaitable));
}

int main(int argc, char** argv) try {
  const std::string role = argc > 1 ? argv[1] : "";
  if (argc != (role == "store" ? 2 : 3)) throw std::runtime_error("usage: tracing store | front URL | client URL");
  const auto provider =
      otel::sdk::trace::TracerProviderFactory::Create(otel::sdk::trace::SimpleSpanProcessorFactory::Create(
          otel::exporter::trace::OStreamSpanExporterFactory::Create(std::cerr)));
  rpcenv::RpcEnv env({.name = role, .interceptors = {trace_with(provider->GetTracer("rpcenv"))}});
  if (role == "client") {
    std::cout << data_of(env.setup_endpoint_ref(argv[2]).ask_sync(rpcenv::make_bytes("get", "key"))) << '\n';
    return 0;
  }
  const auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  if (role == "store") {
    endpoint->receive_and_reply("get", [](const auto& /*key*/, const auto& call) { call.reply("value"); });
  } else {
    endpoint->receive_and_reply("get", std::bind_front(get_twice, env.setup_endpoint_ref(argv[2])));
  }
  std::cout << env.setup_endpoint(role, endpoint) << std::endl;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
