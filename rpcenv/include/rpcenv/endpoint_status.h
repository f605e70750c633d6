#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace rpcenv {

/// What an endpoint publishes with `RpcEndpoint::publish_status`, for the snapshot, the status page and the metrics.
/// The page needs no password, so put no secret here. Later releases may add members at the end.
struct EndpointStatus {
  /// One number, such as the tasks that are done.
  struct Figure {
    std::string name = {};  ///< It labels a metric, so use a fixed set of unique names.
    double value = 0;       ///< Finite.
    double goal = 0;        ///< If above 0, the value at which the work is complete: the page draws a bar.
  };

  static constexpr std::size_t max_figures = 64;      ///< The most `figures`.
  static constexpr std::size_t max_columns = 16;      ///< The most `columns`.
  static constexpr std::size_t max_rows = 100;        ///< The most `rows`.
  static constexpr std::size_t max_text_size = 1024;  ///< The most bytes in any one text.

  std::vector<Figure> figures = {};                 ///< In the order in which to show them.
  std::vector<std::string> columns = {};            ///< The headings of a small table.
  std::vector<std::vector<std::string>> rows = {};  ///< Each has a cell for each column. The first names the row.
  std::string problem = {};                         ///< A problem to show to an operator, or empty.
};

}  // namespace rpcenv
