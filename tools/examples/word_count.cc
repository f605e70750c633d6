// word_count FILE EXECUTORS prints what `tr -cs A-Za-z '\n' < FILE | grep . | sort | uniq -c` does. Each executor is a
// process that reads a part of the file, and streams each word straight to the executor that counts it.
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <unordered_map>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

#include "word_count.capnp.h"

using boost::asio::awaitable;
using boost::asio::use_awaitable;
using rpcenv::make_message;
using rpcenv::Message;
using rpcenv::RpcEndpointRef;

class Reducer : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit Reducer(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_stream("words", [this](auto /*request*/, auto call) -> awaitable<void> {
      for (;;) {
        const auto words = co_await call.read(use_awaitable);
        if (!words) break;
        std::istringstream lines{std::string(data_of(words))};
        for (std::string word; lines >> word;) ++counts_[word];
      }
      call.reply();
    });
    receive_stream<Collect>([this](auto /*request*/, auto call) -> awaitable<void> {
      for (const auto& entry : counts_) {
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
  std::unordered_map<std::string, std::uint64_t> counts_;
};

// It blocks while a reducer is behind, so it runs in an isolated endpoint.
void shuffle(rpcenv::RpcEnv& env, Map::Reader part) {
  std::vector<rpcenv::RpcStream<rpcenv::Bytes>> reducers;
  for (const auto to : part.getReducers()) reducers.push_back(env.ref(to).open_stream(rpcenv::make_bytes("words", "")));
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

void run_executor(const char* driver_url) {
  rpcenv::RpcEnv env({.name = "executor"});
  const RpcEndpointRef driver = env.setup_endpoint_ref(driver_url);
  const auto mapper = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(env);
  mapper->set_slow_handler_time({});
  mapper->receive_and_reply<Map>([&](const Message<Map>& part, const auto& call) {
    shuffle(env, *part);
    call.reply();
  });
  mapper->watch(driver, [&](const rpcenv::RpcError& /*why*/) { env.shutdown(); });
  driver.send(make_message<Join>([&](Join::Builder join) {
    env.setup_endpoint("mapper", mapper).write_to(join.initMapper());
    env.setup_endpoint("reducer", std::make_shared<Reducer>(env)).write_to(join.initReducer());
  }));
  env.await_termination();
}

void run_driver(char* program, const std::string& path, std::size_t executors) {
  const std::uint64_t size = std::filesystem::file_size(path);
  std::vector<Message<Join>> joined;
  std::promise<void> all_joined;
  rpcenv::RpcEnv env({.name = "driver"});
  const auto registry = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  registry->receive<Join>([&](const Message<Join>& join) {
    joined.push_back(join);
    if (joined.size() == executors) all_joined.set_value();
  });
  std::string url = to_string(env.setup_endpoint("registry", registry));
  const std::array<char*, 3> arguments{program, url.data(), nullptr};
  for (std::size_t i = 0; i < executors; ++i)
    ::posix_spawnp(nullptr, program, nullptr, nullptr, arguments.data(), environ);
  if (all_joined.get_future().wait_for(std::chrono::minutes(1)) != std::future_status::ready) {
    throw std::runtime_error("the executors have not joined");
  }

  std::vector<std::future<Message<Map::Reply>>> maps;
  for (std::size_t i = 0; i < executors; ++i) {
    const auto part = make_message<Map>([&](Map::Builder map) {
      map.setPath(path);
      map.setBegin(size * i / executors);
      map.setEnd(size * (i + 1) / executors);
      auto reducers = map.initReducers(executors);
      for (unsigned j = 0; j < executors; ++j) reducers.setWithCaveats(j, joined[j]->getReducer());
    });
    maps.push_back(env.ref(joined[i]->getMapper()).ask(part, std::chrono::hours(1), boost::asio::use_future));
  }
  for (auto& map : maps) map.get();

  std::map<std::string, std::uint64_t> counts;
  for (const Message<Join>& join : joined) {
    const auto entries = env.ref(join->getReducer()).open_stream(make_message<Collect>());
    while (const auto entry = entries.read_sync()) counts.emplace(entry->getWord(), entry->getCount());
  }
  for (const auto& [word, count] : counts) std::cout << std::setw(7) << count << ' ' << word << '\n';
}

int main(int argc, char** argv) try {
  if (argc == 2 && std::string_view(argv[1]).starts_with("spark://")) {
    run_executor(argv[1]);
  } else if (argc == 3 && std::stoi(argv[2]) > 0) {
    run_driver(argv[0], argv[1], std::stoi(argv[2]));
  } else {
    throw std::runtime_error("usage: word_count FILE EXECUTORS");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
