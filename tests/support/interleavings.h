#pragma once

#include <cstddef>
#include <set>
#include <vector>

namespace test {

struct Exploration {
  std::size_t states = 0;
  std::size_t broken = 0;
};

/// Visits every state that threads can reach from `first` by taking their steps in any order. `State::steps(next)`
/// calls `next` with each state that one step leads to, and `State::is_sound()` is what must hold in all.
template <typename State>
Exploration explore(const State& first) {
  std::set<State> seen = {first};
  std::vector<State> unvisited = {first};
  std::size_t broken = 0;
  while (!unvisited.empty()) {
    const State state = unvisited.back();
    unvisited.pop_back();
    if (!state.is_sound()) {
      ++broken;
      continue;
    }
    state.steps([&](const State& next) {
      if (seen.insert(next).second) unvisited.push_back(next);
    });
  }
  return {seen.size(), broken};
}

/// For `steps`: gives `next` a copy of `state` that `change` has changed.
template <typename State, typename Next, typename Change>
void step(State state, const Next& next, const Change& change) {
  change(state);
  next(state);
}

}  // namespace test
