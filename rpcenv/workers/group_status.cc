#include "rpcenv/workers/group_status.h"

#include <algorithm>

#include "serialization/base/text.h"

namespace rpcenv::detail {

EndpointStatus status_of(const std::deque<Place>& places) {
  std::size_t joined = 0;
  std::size_t wanted = 0;
  std::size_t restarts = 0;
  std::size_t given_up = 0;
  std::vector<const Place*> shown;
  for (const Place& place : places) {
    joined += place.member() != nullptr ? 1 : 0;
    wanted += !place.is_closed() || place.is_given_up() ? 1 : 0;
    restarts += place.restarts();
    given_up += place.is_given_up() ? 1 : 0;
    shown.push_back(&place);
  }
  std::ranges::stable_sort(shown, std::greater(), [](const Place* place) {
    return place->last_failure() ? place->member() == nullptr ? 2 : 1 : 0;
  });
  shown.resize(std::min<std::size_t>(shown.size(), 100));  // It is made again at every event.

  EndpointStatus status{
      .figures = {{"workers joined", static_cast<double>(joined), static_cast<double>(wanted)},
                  {"restarts", static_cast<double>(restarts)},
                  {"given up", static_cast<double>(given_up)}},
      .columns = {"Worker", "State", "Pid", "Restarts", "Last failure"},
      .problem = given_up == 0 ? "" : fmt::format("it has given up on {} of its {} workers", given_up, wanted)};
  for (const Place* place : shown) {
    const std::string failure = place->last_failure() ? place->last_failure()->error.what() : "";
    status.rows.push_back({place->name, place->state(),
                           place->member() != nullptr ? std::to_string(place->member()->pid()) : "",
                           std::to_string(place->restarts()), failure.substr(0, EndpointStatus::max_text_size)});
  }
  return status;
}

}  // namespace rpcenv::detail
