// An env for status_page.py to watch. It prints the page's URL, and each line of input takes it to its next state.
#include <iostream>
#include <limits>
#include <list>
#include <random>

#include "tests/support/forked.h"
#include "tests/support/peer_crowd.h"
#include "tests/support/probe.h"

namespace test {
namespace {

constexpr std::string_view markup = R"(<img src=x onerror="document.title=1">&amp;)";

void await_line() {
  if (!std::cin.ignore(std::numeric_limits<std::streamsize>::max(), '\n').good()) std::_Exit(0);
}

void play() {
  // Each end of 10,000 connections needs a process of its own, or the two would pass the limit on descriptors.
  const Port port;
  const Port signal;
  signal.listen();
  const Forked crowd([&] {
    signal.accept();
    PeerCrowd peers(port.number(), 10'000);
    const MockPeer marked(port.number(), [] {
      auto hello = mock_hello(1'000'000);
      hello.name = markup;
      return hello;
    }());
    peers.ping_for(10min, 10s);
  });

  allow_many_descriptors();
  RpcEnv driver({.name = "driver", .port = port.number(), .liveness_timeout = 10min, .status_port = 0});
  Probe scheduler(driver);
  Probe blocks(driver, Kind::isolated_thread_safe);
  Probe tracker(driver, Kind::isolated_thread_safe);
  Probe heartbeats(driver);
  blocks.on_send("RemoveBlock", [](const auto&, const auto&) { std::this_thread::sleep_for(10min); });
  tracker.on_send("MapStatus", [](const auto&, const auto&) { std::this_thread::sleep_for(400ms); });
  const RpcEndpointRef remover = blocks.start("BlockManagerMaster");
  scheduler.start("CoarseGrainedScheduler");
  tracker.start("MapOutputTracker");
  heartbeats.start("HeartbeatReceiver");
  std::cout << "http://" << driver.status_address().value() << '/' << std::endl;

  await_line();
  std::list<RpcEnv> executors;
  std::vector<RpcEndpointRef> refs;
  for (int i = 1; i <= 3; ++i) {
    RpcEnv& executor = executors.emplace_back(RpcConf{.name = "executor " + std::to_string(i)});
    for (const char* name : {"CoarseGrainedScheduler", "HeartbeatReceiver"})
      refs.push_back(executor.setup_endpoint_ref(port.address(), name));
  }
  const std::jthread traffic([&] {
    std::minstd_rand random(1);
    for (int i = 0; i < 500'000; ++i, std::this_thread::sleep_for(100us * (2 + i / 2000 % 5))) {
      ask_text(refs[random() % 3 * 2 + (i % 50 == 0 ? 1 : 0)], "echo", std::string(random() % 2000, 'x'));
    }
  });

  await_line();
  remover.send(bytes("RemoveBlock"));
  for (int i = 0; i < 17; ++i) remover.send(number(i));
  const RpcEndpointRef outputs = executors.front().setup_endpoint_ref(port.address(), "MapOutputTracker");
  for (int i = 0; i < 600; ++i) outputs.send_sync(bytes("MapStatus", std::string(150'000, 'x')));
  Probe silent(executors.back());
  const auto unanswered = begin_ask(pass_to(driver, silent.start("Executor")), bytes("keep"), 10min);
  const auto kept = begin_ask(refs.front(), bytes("keep"), 10min);

  await_line();
  Probe marked(driver);
  const std::string text(markup);
  marked.endpoint->publish_status({.figures = {{text, 1}}, .columns = {text}, .rows = {{text}}, .problem = text});
  marked.start(text);
  const Socket go(signal.number());
  await_line();
  std::_Exit(0);
}

}  // namespace
}  // namespace test

int main() try { test::play(); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
