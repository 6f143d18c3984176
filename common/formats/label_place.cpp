#include "common/formats/label_place.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "common/data/pixels.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

class LabelSearch {
 public:
  LabelSearch(const Columns& columns, Positions left, const Dataset& data, const ReadOptions& options)
      : columns_(columns), left_(std::move(left)), data_(data), options_(options) {
    std::erase_if(left_, [&](std::size_t c) { return typed(c) != nullptr && typed(c)->is_date; });
  }

  void refuse_one_hot() const {
    for (const bool last : {true, false}) {
      Positions run = one_hot_from(last);
      if (run.empty()) continue;
      for (std::size_t& c : run) ++c;
      throw InputError(fmt::format("{}columns {} to {} are one-hot. If they are the label, give ",
                                   data_.where(), run.front(), run.back()) +
                       setting("label") +
                       fmt::format(" {}; if not, give it the label's column", fmt::join(run, ",")));
    }
  }

  // The last column, unless it cannot be a label; and the first or a column of text, where that is as
  // plausible.
  Positions candidates() const {
    if (left_.size() < 2) return left_;
    const bool regression = options_.task.task == Task::kRegression;
    const Column last = column(left_.back());
    const bool last_has_classes = is_like_classes(last);
    const bool last_is_measured = !last.is_text() && is_nearly_filled(last) && last.distinct() > 1;
    const bool all_small = std::all_of(left_.begin() + 1, left_.end() - 1,
                                       [&](std::size_t c) { return columns_.facts(c).all_small; });
    const bool beside_pixels =
        square_of(left_.size() - 1) && (all_small || std::cmp_greater(left_.size(), kDigitShape.size()));
    if (regression && last_is_measured && !(beside_pixels && all_small)) return {left_.back()};

    Positions found;
    for (const std::size_t c : left_) {
      const bool may_be = c == left_.front() || is_class_name(columns_.name(c)) ||
                          is_target_name(columns_.name(c)) ||
                          (is_text(c) && (!last_has_classes || options_.like));
      if (c == left_.back() || !may_be) continue;
      // One with gaps is a rival only to a last column that has some too, or is no label.
      const Column rival = column(c);
      const bool last_is_sound = last.missing() == 0 && (last_has_classes || last_is_measured);
      if (is_like_classes(rival) && (rival.missing() == 0 || !last_is_sound)) found.push_back(c);
    }
    if (last_has_classes || (last_is_measured && !(beside_pixels && !found.empty())))
      found.push_back(left_.back());
    if (options_.like && found.size() > 1 && !options_.like->classes.empty()) {
      const Spellings classes(options_.like->classes);
      Positions fitting = found;
      std::erase_if(fitting, [&](std::size_t c) { return !holds_only(classes, c); });
      if (!fitting.empty()) return fitting;
    }
    return found;
  }

 private:
  const Column* typed(std::size_t c) const {
    const auto found =
        std::ranges::lower_bound(data_.table.columns, static_cast<int>(c), {}, &Column::position);
    return found != data_.table.columns.end() && std::cmp_equal(found->position, c) ? &*found : nullptr;
  }
  Column column(std::size_t c) const {
    return typed(c) != nullptr ? *typed(c) : columns_.read_numbers({c}).front();
  }
  bool is_text(std::size_t c) const { return typed(c) != nullptr && typed(c)->is_text(); }

  static bool is_nearly_filled(const Column& column) {
    constexpr std::size_t kOneGapIn = 10;
    return kOneGapIn * column.missing() <= column.rows();
  }

  // Few values, each of them repeated. Beside pixels, not nearly always the same, as a corner pixel is.
  bool is_like_classes(const Column& column) const {
    if (!is_nearly_filled(column)) return false;
    if (column.is_text()) return column.distinct() > 1;
    std::map<double, std::size_t> counts;
    for (const double value : column.numbers) {
      if (std::isnan(value)) continue;
      if (value != std::floor(value)) return false;
      ++counts[value];
    }
    const bool beside_pixels = square_of(left_.size() - 1).has_value();
    const bool dominated = std::ranges::any_of(
        counts, [&](const auto& entry) { return 20 * entry.second > 19 * columns_.rows(); });
    const std::size_t most = beside_pixels ? std::clamp<std::size_t>(columns_.rows() / 2, 10, 100)
                                           : std::min(kFewClasses, columns_.rows() / 2);
    return counts.size() > 1 && counts.size() <= most && !(beside_pixels && dominated);
  }

  // The run of columns of 0 and 1, from one end, that has exactly one 1 in each row.
  Positions one_hot_from(bool last) const {
    Positions run;
    std::vector<double> sums(columns_.rows());
    for (std::size_t i = 0; i + 1 < left_.size(); ++i) {
      const std::size_t c = left_[last ? left_.size() - 1 - i : i];
      if (is_text(c)) return {};
      const std::vector<double> values = column(c).numbers;
      for (std::size_t row = 0; row < sums.size(); ++row) {
        sums[row] += values[row];
        if ((values[row] != 0 && values[row] != 1) || sums[row] > 1) return {};
      }
      run.insert(last ? run.begin() : run.end(), c);
      if (std::ranges::count(sums, 0) == 0) return run.size() > 1 ? run : Positions();
    }
    return {};
  }

  // A model that does not remember the label's place knows its values.
  bool holds_only(const Spellings& classes, std::size_t c) const {
    return std::ranges::all_of(columns_.cells(c), [&](const std::string& cell) {
      return classes.find(cell) || (is_text(c) && !is_word(cell));
    });
  }

  const Columns& columns_;
  Positions left_;
  const Dataset& data_;
  const ReadOptions& options_;
};

}  // namespace

std::size_t label_by_place(const Columns& columns, Positions left, const Dataset& data,
                           const ReadOptions& options) {
  const LabelSearch search(columns, std::move(left), data, options);
  if (!options.like) search.refuse_one_hot();
  const bool ends_unfilled =
      !options.like && columns.is_empty(columns.names().one_asked_for("last", "label"));
  const Positions found = ends_unfilled ? Positions() : search.candidates();
  if (found.size() == 1) return found.front();
  std::vector<std::string> titles(std::min<std::size_t>(found.size(), 6));
  std::transform(found.end() - titles.size(), found.end(), titles.begin(),
                 [&](std::size_t c) { return columns.title(c); });
  throw InputError(fmt::format("{}cannot tell which column holds the labels{}; give ", data.where(),
                               found.empty() ? "" : fmt::format(" ({}?)", fmt::join(titles, " or "))) +
                   setting("label") + " first, last, a name or a number");
}

}  // namespace nnladder
