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

  /// A table with a title.
  struct Table {
    std::string title = {};                           ///< What its rows are.
    std::vector<std::string> columns = {};            ///< The headings.
    std::vector<std::vector<std::string>> rows = {};  ///< Each has a cell for each column. The first names the row.
    std::size_t omitted = 0;                          ///< How many more rows there are than these.
  };

  static constexpr std::size_t max_figures = 64;      ///< The most `figures`.
  static constexpr std::size_t max_tables = 8;        ///< The most `tables`.
  static constexpr std::size_t max_columns = 16;      ///< The most columns in a table.
  static constexpr std::size_t max_rows = 1000;       ///< The most rows in all tables together.
  static constexpr std::size_t max_text_size = 1024;  ///< The most bytes in any one text.

  std::vector<Figure> figures = {};                 ///< In the order in which to show them.
  std::vector<std::string> columns = {};            ///< Those of a table that needs no title.
  std::vector<std::vector<std::string>> rows = {};  ///< The same.
  std::string problem = {};                         ///< A problem to show to an operator, or empty.
  std::string title = {};          ///< What to call the work, in place of the endpoint's name. The page shows it first.
  std::string outcome = {};        ///< Once the work is over: how it has ended, such as "Finished, 40 of 40".
  std::vector<Table> tables = {};  ///< Further tables.
};

}  // namespace rpcenv
