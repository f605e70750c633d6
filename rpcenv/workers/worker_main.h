#pragma once

namespace rpcenv::detail {

/// Whether this process was started as a worker and has not called `run_if_worker`. If it made a group, so would each
/// of that group's workers, without end.
bool is_unaware_worker();

}  // namespace rpcenv::detail
