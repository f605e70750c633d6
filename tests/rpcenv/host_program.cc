// A program that an env lives in, and treats badly. Its argument names the way, and it exits 0 if all goes right.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <map>

#include <boost/asio/steady_timer.hpp>
#include <glog/logging.h>
#include <openssl/crypto.h>
#include <openssl/ssl.h>

#include "serialization/base/block_pool.h"
#include "tests/support/probe.h"

namespace {

std::unique_ptr<rpcenv::RpcEnv> global_env;
std::atomic<int> threads_left = INT_MAX;
std::atomic<int> allocations_until_refusal = -1;
std::atomic<std::size_t> largest_allocation = SIZE_MAX;

}  // namespace

#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
// Takes the place of the system's, since RLIMIT_NPROC does not hold for root.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                              void* argument) {
  if (threads_left-- <= 0) return EAGAIN;
  return reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, body,
                                                                                           argument);
}

void* operator new(std::size_t size) {
  const bool is_refused =
      size > largest_allocation || (allocations_until_refusal >= 0 && allocations_until_refusal-- == 0);
  void* block = is_refused ? nullptr : std::malloc(std::max<std::size_t>(size, 1));
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
#endif

namespace test {
namespace {

using boost::asio::use_future;

constexpr const char* secret = "a secret for the tests";

void require(const testing::AssertionResult& holds) {
  if (!holds) throw std::runtime_error(holds.message());
}

void require(bool holds, const std::string& fault) {
  if (!holds) throw std::runtime_error(fault);
}

int status_in_child(const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(30);
    std::_Exit(body());
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return status;
}

void fork_with_an_env(const std::string& url) {
  auto env = std::make_unique<RpcEnv>(RpcConf{.name = "parent"});
  auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(*env);
  Queue<Call> kept;
  endpoint->receive_and_reply("keep", [&](const auto& /*request*/, const Call& call) { kept.push(call); });
  RpcEndpointRef own = env->setup_endpoint("own", endpoint);
  RpcEndpointRef ref = env->setup_endpoint_ref(url);
  RpcEnv asker({.client_mode = true});
  auto reply = begin_ask(pass_to(asker, own), bytes("keep"));
  std::optional<Call> call = kept.next();

  const int status = status_in_child([&] {
    const std::vector<std::function<void()>> uses = {
        [&] { ask_text(ref, "echo", "child"); },
        [&] { ref.send(number(1)); },
        [&] { ref.send_sync(number(1)); },
        [&] { begin_ask(own, number(1)).get(); },
        [&] { call->reply("child"); },
        [&] { call->reply(bytes(""), use_future).get(); },
        [&] { env->setup_endpoint_ref(url); },
        [&] { env->setup_endpoint("more", std::make_shared<rpcenv::RpcEndpoint>(*env)); },
        [&] { env->stop(own); },
        [&] { env->stop(own, use_future).get(); },
        [&] { env->disconnect(asker.self(), ""); },
        [&] { env->ping(*ref.address()); },
        [&] { env->stats(); },
        [&] { env->on_dead_letter({}); },
        [&] { env->file_server().add_file("/etc/hosts"); },
        [&] { env->open_channel(ref.address()->to_spark_url() + "/files/x"); },
        [&] { endpoint->stop(); },
        [&] { boost::asio::post(endpoint->executor(), [] {}); },
        [&] { endpoint->watch(ref, {}); },
        [&] { env->shutdown(); },
        [&] { env->await_termination(); }};
    for (const auto& use : uses) require(fails(use, ErrorCode::env_stopped, {"fork"}));
    require(env->address() == own.address() && endpoint->self().name() == "own" && call->sender() == asker.self(),
            "no names");
    call.reset();
    env.reset();
    endpoint.reset();
    own = ref = {};
#ifndef __SANITIZE_THREAD__  // Which allows no thread in the child of a process that has some.
    RpcEnv fresh({.client_mode = true});
    require(ask_text(fresh.setup_endpoint_ref(url), "echo", "fresh") == "fresh", "a new env does not work");
#endif
    return 0;
  });
  require(status == 0, "the child failed");
  call->reply("parent");
  require(data_of(reply.get().as<Bytes>()) == "parent" && ask_text(ref, "echo", "parent") == "parent",
          "the parent is harmed");
}

void exit_with_a_global_env(const std::string& url) {
  struct Leaver : rpcenv::ThreadSafeRpcEndpoint {
    using ThreadSafeRpcEndpoint::ThreadSafeRpcEndpoint;
    void on_stop() override { boss.send(number(7)); }
    RpcEndpointRef boss;
  };
  global_env = std::make_unique<RpcEnv>(RpcConf{.client_mode = true, .secret = secret});
  const auto leaver = std::make_shared<Leaver>(*global_env);
  leaver->boss = global_env->setup_endpoint_ref(url);
  global_env->setup_endpoint("leaver", leaver);
  global_env->disconnect(global_env->ping(*leaver->boss.address()).peer, "so that the flush must dial");
}

// Then OpenSSL cleans up at exit, and before the global's destructor.
void exit_after_using_openssl(const std::string& url) {
  require(CRYPTO_set_mem_functions(nullptr, nullptr, nullptr) == 1, "OpenSSL was started before main");
  SSL_CTX_free(SSL_CTX_new(TLS_method()));
  exit_with_a_global_env(url);
}

void stall_the_log(const std::string& /*unused*/) {
  struct Sink final : google::LogSink {
    void send(google::LogSeverity, const char*, const char*, int, const google::LogMessageTime&, const char*,
              std::size_t) override {
      gate.pass();
    }
    Gate gate;
  };
  auto* const sink = new Sink;  // It is in use until the end.
  google::AddLogSink(sink);
  {
    Pair pair;
    const RpcEndpointRef gone = pass_to(pair.client, Probe(pair.server).start("gone"));
    for (int i = 0; i < 20; ++i) gone.send(number(i));
    require(sink->gate.is_reached_by(1), "nothing was logged");
    pair.client.ping(*pair.server.address(), patience / 2);
  }
  require(sink->gate.waiting() == 1, "the envs waited for the log");
  std::_Exit(0);
}

// All that an env does with threads and descriptors, from its start to a call after its end. False if it was refused.
bool live_a_life() try {
  RpcEndpointRef ref;
  {
    RpcEnv server({.io_threads = 2, .secret = secret, .status_port = 0});
    RpcEnv client({.client_mode = true, .network_timeout = 1s, .secret = secret});
    const auto endpoint = std::make_shared<rpcenv::IsolatedRpcEndpoint>(server, 2);
    endpoint->receive_and_reply("echo", [](const auto& request, const Call& call) { call.reply(data_of(request)); });
    server.setup_endpoint("echo", endpoint);
    ref = client.setup_endpoint_ref({"localhost", server.address()->port()}, "echo");
    ask_text(ref, "echo");
    client.open_channel(server.file_server().add_file("/etc/passwd"));
    const boost::asio::steady_timer timer(endpoint->executor());
  }
  auto late = begin_ask(ref, bytes("echo"));
  return failure_of(late).code() == ErrorCode::env_stopped;
} catch (const RpcError&) {
  return false;
}

// The one way in which the library may end a process.
void exit_if_out_of_memory() {
  std::set_terminate([] {
    // Before g++ 14, an exception that meets `noexcept` may not be the current one.
    const std::exception_ptr thrown = std::current_exception();
    const bool is_for_memory =
        thrown ? bool(has_all(RpcError::from(thrown).what(), {"bad_alloc"})) : std::uncaught_exceptions() > 0;
    is_for_memory ? std::_Exit(3) : std::abort();
  });
}

// Each life gets one more of something, until one has enough.
void refuse(const std::function<void(int)>& allow) {
  for (int count = 0; count < 1000; ++count) {
    const int status = status_in_child([&] { return allow(count), live_a_life() ? 0 : 3; });
    require(WIFEXITED(status), "it aborts or hangs with " + std::to_string(count));
    if (status == 0) return require(count > 5, "nothing was refused");
  }
  require(false, "it never has enough");
}

void set_limit(int resource, rlim_t most) {
  const rlimit limit{most, most};
  ::setrlimit(resource, &limit);
}

void refuse_memory(const std::string& /*unused*/) {
  exit_if_out_of_memory();
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  refuse(
      [pages](int count) { set_limit(RLIMIT_AS, pages * ::getpagesize() + (static_cast<rlim_t>(count + 1) << 22U)); });
}

// Refuses each allocation of a short life in turn, on whichever thread it falls.
void refuse_each_allocation(const std::string& /*unused*/) {
  exit_if_out_of_memory();
  const auto live = [large = bytes("echo", std::string(600'000, 'x'))] {
    const RpcConf conf{.network_timeout = 300ms, .shutdown_timeout = 200ms};
    RpcEnv server(conf);
    RpcEnv client(conf);
    const auto endpoint = std::make_shared<rpcenv::IsolatedRpcEndpoint>(server);
    endpoint->receive_and_reply("echo", [](const auto& request, const Call& call) { call.reply(request); });
    const RpcEndpointRef own = server.setup_endpoint("echo", endpoint);
    for (const RpcEndpointRef& ref : {own, client.setup_endpoint_ref(*server.address(), "echo")}) {
      ref.ask_sync(large);
      ref.send_sync(large);
    }
    client.disconnect(server.self(), "enough");
  };
  for (int count = 0;; ++count) {
    const int status = status_in_child([&] {
      allocations_until_refusal = count;
      try {
        live();
      } catch (const RpcError&) {
      } catch (const std::bad_alloc&) {  // From a call that had changed nothing yet.
      }
      return allocations_until_refusal < 0 ? 3 : 0;
    });
    require(WIFEXITED(status), "it aborts or hangs at allocation " + std::to_string(count));
    if (status == 0) return require(count > 100, "nothing was refused");
  }
}

void refuse_a_large_message(const std::string& /*unused*/) {
  Pair pair;
  const RpcEndpointRef ref = pair.look_up();
  const auto large = bytes("echo", std::string(8 * mib, 'x'));
  largest_allocation = 4 * mib;
  require(fails([&] { ref.ask_sync(large); }, ErrorCode::peer_lost));
  require(has_all(pair.server.stats().last_disconnects.at(0).why, {"no memory"}));
  require(ask_text(ref, "echo", "small") == "small", "the envs do not go on");
  set_limit(RLIMIT_AS, 0);
  require(fails([] { number(1, 400 * mib); }, ErrorCode::io_error, {"no memory"}));
  std::_Exit(0);
}

// As the keepers of two envs may. It goes wrong only under a malloc that is not glibc's, such as a sanitizer's.
void trim_at_once(const std::string& /*unused*/) {
  for (int round = 0; round < 100; ++round) {
    const int status = status_in_child([] {
      std::atomic<int> ready = 0;
      const auto trim = [&] {
        for (++ready; ready < 2;) continue;
        rpcenv::trim_memory();
      };
      const std::array threads{std::jthread(trim), std::jthread(trim)};
      return 0;
    });
    require(status == 0, "it crashes in round " + std::to_string(round));
  }
}

}  // namespace
}  // namespace test

int main(int argc, char** argv) try {
  const std::map<std::string, std::function<void(const std::string&)>> ways = {
      {"fork", test::fork_with_an_env},
      {"exit", test::exit_with_a_global_env},
      {"openssl", test::exit_after_using_openssl},
      {"log", test::stall_the_log},
      {"trim", test::trim_at_once},
      {"threads", [](const auto&) { test::refuse([](int count) { threads_left = count; }); }},
      {"descriptors", [](const auto&) { test::refuse([](int count) { test::set_limit(RLIMIT_NOFILE, 3 + count); }); }},
      {"memory", test::refuse_memory},
      {"message", test::refuse_a_large_message},
      {"allocations", test::refuse_each_allocation}};
  ways.at(argv[1])(argc > 2 ? argv[2] : "");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
