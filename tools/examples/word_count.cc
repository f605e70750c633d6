// word_count FILE WORKERS prints what `tr -cs A-Za-z '\n' < FILE | grep . | sort | uniq -c` does. Each worker reads a
// part of the file, and streams each word straight to the worker that counts it.
#include <algorithm>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <unordered_map>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/sim.h>
#include <rpcenv/workers.h>

#include "word_count.capnp.h"

using boost::asio::awaitable;
using boost::asio::use_awaitable;
using rpcenv::make_message;
using rpcenv::Message;
using Counts = std::map<std::string, std::uint64_t>;

class Reducer : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit Reducer(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_stream("words", [this](auto attempt, auto call) -> awaitable<void> {
      auto& counts = counts_[std::string(data_of(attempt))];
      for (;;) {
        const auto words = co_await call.read(use_awaitable);
        if (!words) break;
        std::istringstream lines{std::string(data_of(words))};
        for (std::string word; lines >> word;) ++counts[word];
      }
      call.reply();
    });
    receive_stream<Collect>([this](auto request, auto call) -> awaitable<void> {
      for (const auto& entry : counts_[request->getAttempt()]) {
        const auto fill = [&](Collect::Output::Builder out) {
          out.setWord(entry.first);
          out.setCount(entry.second);
        };
        co_await call.write(fill, use_awaitable);
      }
      call.reply();
    });
  }

 private:
  std::map<std::string, std::unordered_map<std::string, std::uint64_t>> counts_;  // By attempt.
};

// It blocks while a reducer is behind, so it runs in an isolated endpoint.
void shuffle(rpcenv::RpcEnv& env, Map::Reader part) {
  std::vector<rpcenv::RpcStream<rpcenv::Bytes>> reducers;
  for (const auto to : part.getReducers())
    reducers.push_back(env.ref(to).open_stream(rpcenv::make_bytes("words", part.getAttempt().cStr())));
  std::vector<std::string> partitions(reducers.size());

  std::ifstream file(part.getPath());
  if (!file) throw std::runtime_error("cannot open " + std::string(part.getPath()));
  std::string line;
  if (part.getBegin() > 0) std::getline(file.seekg(static_cast<std::streamoff>(part.getBegin() - 1)), line);
  for (std::uint64_t at = part.getBegin() + line.size(); at < part.getEnd() && std::getline(file, line);
       at += line.size() + 1) {
    std::ranges::replace_if(
        line, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const std::size_t i = std::hash<std::string>()(word) % reducers.size();
      if ((partitions[i] += word + '\n').size() > 100'000) reducers[i].write_sync(std::exchange(partitions[i], {}));
    }
  }
  for (std::size_t i = 0; i < reducers.size(); ++i) reducers[i].write_sync(partitions[i]);
  for (const auto& reducer : reducers) reducer.finish_sync();
}

void serve(rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& /*me*/) {
  const auto mapper = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(env);
  mapper->set_slow_handler_time({});
  mapper->receive_stream<Map>([&env](const Message<Map>& part, const auto& call) {
    shuffle(env, *part);
    call.reply();
  });
  env.setup_endpoint("mapper", mapper);
  env.setup_endpoint("reducer", std::make_shared<Reducer>(env));
}

Counts count_once(const std::vector<rpcenv::Worker>& workers, const std::string& path, const std::string& attempt) {
  const std::uint64_t size = std::filesystem::file_size(path);
  std::vector<rpcenv::RpcStream<Map>> maps;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    maps.push_back(workers[i].ref("mapper").open_stream(make_message<Map>([&](Map::Builder map) {
      map.setPath(path);
      map.setBegin(size * i / workers.size());
      map.setEnd(size * (i + 1) / workers.size());
      map.setAttempt(attempt);
      auto reducers = map.initReducers(workers.size());
      for (unsigned j = 0; j < workers.size(); ++j) workers[j].ref("reducer").write_to(reducers[j]);
    })));
  }
  for (const auto& map : maps) map.finish_sync();

  Counts counts;
  for (const rpcenv::Worker& worker : workers) {
    const auto entries =
        worker.ref("reducer").open_stream(make_message<Collect>([&](auto collect) { collect.setAttempt(attempt); }));
    while (const auto entry = entries.read_sync()) counts.emplace(entry->getWord(), entry->getCount());
  }
  return counts;
}

// The refs are pinned, so a restarted worker, which has lost its counts, fails the attempt and cannot spoil it.
Counts count_words(rpcenv::RpcEnv& driver, const rpcenv::Launchers& launchers, const std::string& path,
                   const rpcenv::WorkerOptions& options = {}) {
  const rpcenv::WorkerGroup group(driver, launchers, options);
  for (int attempt = 1;; ++attempt) {
    group.wait_sync(launchers.size());
    try {
      if (const auto workers = group.members(); !workers.empty())
        return count_once(workers, path, std::to_string(attempt));
    } catch (const rpcenv::RpcError& error) {
      if (!error.is_transient() || attempt == 100) throw;
      driver.sleep_sync(std::chrono::seconds(1));
    }
  }
}

int main(int argc, char** argv) try {
  rpcenv::run_if_worker(serve);
  if (argc < 3)
    throw std::runtime_error(
        "usage: word_count FILE (WORKERS | --ssh HOST... | --command WORKERS WORD... | --simulate)");
  const std::string path = std::filesystem::absolute(argv[1]);
  const std::string way = argv[2];
  const std::vector<std::string> rest(argv + 3, argv + argc);

  Counts counts;
  if (way == "--simulate") {
    using namespace std::chrono_literals;
    const auto scenario = [&](rpcenv::sim::Cluster& cluster) {
      // The job takes only milliseconds, so the faults begin as a storm.
      rpcenv::RpcEnv& driver = cluster.start({.name = "driver"});
      cluster.start_random_faults({.interval = 2ms, .longest = 1min});
      driver.sleep(10ms, [&cluster](const std::exception_ptr& error) {
        if (!error) cluster.start_random_faults();
      });
      const Counts found = count_words(driver, cluster.launch(3, serve), path, {.max_failures = 100});
      if (!counts.empty() && found != counts) throw std::runtime_error("the counts differ from the last seed's");
      counts = found;
    };
    rpcenv::sim::run_seeds(scenario);
  } else {
    rpcenv::RpcEnv driver({.name = "driver", .secret = rpcenv::make_secret()});
    counts = count_words(driver,
                         way == "--ssh" ? rpcenv::launch_ssh(rest)
                         : way == "--command"
                             ? rpcenv::launch_command(std::stoul(rest.at(0)), {rest.begin() + 1, rest.end()})
                             : rpcenv::launch_local(std::max(std::stoi(way), 1)),
                         path);
  }
  for (const auto& [word, count] : counts) std::cout << std::setw(7) << count << ' ' << word << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
