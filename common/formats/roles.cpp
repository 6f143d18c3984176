#include "common/formats/roles.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/data/cell.hpp"
#include "common/formats/column_names.hpp"
#include "common/formats/model_roles.hpp"

namespace nnladder {
namespace {

bool is_whole(const Column& column) {
  return std::ranges::all_of(column.numbers, [](double value) { return value == std::floor(value); });
}

// The columns that have no role yet.
class Undecided {
 public:
  Undecided(const Columns& columns, const ReadOptions& options, Notes& notes)
      : columns_(columns), options_(options), notes_(notes), left_(columns.size()) {
    std::iota(left_.begin(), left_.end(), 0);
  }

  Roles decide() {
    take_label_asked_for();
    drop_as_asked();
    drop_empty_columns();
    refuse_repeated_names();
    drop_row_names();
    if (roles_.label.empty()) take_label_by_name();
    drop_unusable_text();
    if (roles_.label.empty() && !is_only_features()) take_label_by_place();
    roles_.features = left_;
    for (const std::size_t c : left_) roles_.as_text.push_back(!options_.like && columns_.is_text(c));
    return roles_;
  }

 private:
  void say(const Message& decision) const { notes_.push_back(columns_.csv().name() + ": " + decision); }
  std::size_t features_wanted() const { return options_.like ? options_.like->raw_shape().size() : 0; }

  void drop(std::size_t c, const char* reason) {
    roles_.dropped.push_back(columns_.title(c));
    say(fmt::format("leaving out column {}, which {}", columns_.title(c), reason));
    is_dropped_.resize(columns_.size());
    is_dropped_[c] = true;
  }
  void remove_dropped() {
    std::erase_if(left_, [&](std::size_t c) { return c < is_dropped_.size() && is_dropped_[c]; });
  }

  void take_label(const Positions& label) {
    roles_.label = label;
    std::erase_if(left_, [&](std::size_t c) { return contains(label, c); });
  }

  void take_label_asked_for() {
    if (!options_.label.empty()) return take_label(columns_asked_for(columns_, options_.label, "label"));
    if (!options_.like || options_.like->target_name.empty()) return;
    if (const auto column = columns_.named(options_.like->target_name)) take_label({*column});
  }

  void drop_as_asked() {
    for (const std::string& names : options_.drop) {
      for (const std::size_t c : columns_asked_for(columns_, names, "drop")) {
        if (contains(roles_.label, c))
          throw InputError(setting("drop") +
                           fmt::format(" names column {}, which is the label", columns_.title(c)));
        if (std::erase(left_, c) > 0) roles_.dropped.push_back(columns_.title(c));
      }
    }
    if (!options_.id.empty() && left_.size() > features_wanted())
      std::erase(left_, column_asked_for(columns_, options_.id, "id"));
  }

  void drop_empty_columns() {
    std::size_t nameless = 0;
    for (const std::size_t c : left_) {
      if (columns_.is_empty(c) && !columns_.name(c).empty()) drop(c, "is empty");
      nameless += static_cast<std::size_t>(columns_.is_empty(c) && columns_.name(c).empty());
    }
    std::erase_if(left_, [&](std::size_t c) { return columns_.is_empty(c); });
    if (nameless > 0) say(fmt::format("leaving out {} empty columns", nameless));
  }

  void refuse_repeated_names() const {
    std::map<std::string, std::size_t> seen;
    for (const Positions& group : {roles_.label, left_}) {
      for (const std::size_t c : group) {
        const auto [earlier, is_new] = seen.try_emplace(columns_.name(c), c);
        if (is_new || earlier->first.empty()) continue;
        throw InputError(
            fmt::format("{}: columns {} and {} are both called '{}'; rename one, or give its number to ",
                        columns_.csv().name(), earlier->second + 1, c + 1, earlier->first) +
            setting("drop"));
      }
    }
  }

  bool is_named_like_an_index(std::size_t c) const {
    const std::string title = columns_.name(c);
    const std::string name = lowercase(title);
    return !columns_.csv().header().empty() &&
           (name.empty() || name == "id" || name == "index" || name == "unnamed: 0" ||
            name.ends_with("_id") || title.ends_with("Id"));
  }

  // Each whole number from 0 or 1 up, once.
  bool numbers_the_rows(std::size_t c) const {
    constexpr std::size_t kFewestRows = 8;
    const ColumnFacts& facts = columns_.facts(c);
    if (columns_.rows() < kFewestRows || facts.gaps + facts.words + facts.point_only + facts.comma_only > 0 ||
        (facts.all_small && columns_.rows() > 256) || (!facts.all_small && !is_at_an_end(c))) {
      return false;
    }
    std::vector<double> values = columns_.read(c).numbers;
    std::ranges::sort(values);
    return (values.front() == 0 || values.front() == 1) &&
           std::ranges::adjacent_find(values, [](double a, double b) { return b != a + 1; }) == values.end();
  }
  bool is_at_an_end(std::size_t c) const {
    return c <= left_[std::min<std::size_t>(1, left_.size() - 1)] || c == left_.back();
  }

  void drop_row_names() {
    const std::size_t needed =
        std::max<std::size_t>(1, features_wanted()) + static_cast<std::size_t>(roles_.label.empty());
    if (left_.size() + roles_.label.size() >= 2 && !left_.empty() && is_named_like_an_index(left_.front()) &&
        (roles_.label.empty() || left_.front() < roles_.label.front())) {
      drop(left_.front(), "names the rows");
      remove_dropped();
    }
    std::size_t spare = left_.size() - std::min(left_.size(), needed);
    for (const std::size_t c : left_) {
      if (spare == 0 || !numbers_the_rows(c)) continue;
      drop(c, "only numbers the rows");
      --spare;
    }
    remove_dropped();
  }

  void take_label_by_name() {
    if (left_.size() == features_wanted()) return;
    for (const std::string& name : sure_label_names()) {
      if (const auto c = columns_.named(name); c && contains(left_, *c)) return take_label({*c});
    }
    // These may also be features, so they count only at an end. Beside an x, a y is as likely to be a
    // coordinate.
    for (const std::string name : {"digit", "y"}) {
      const auto c = columns_.named(name);
      const bool is_coordinate = name == "y" && columns_.named("x") && left_.size() > 2;
      if (c && !is_coordinate && !left_.empty() && (*c == left_.front() || *c == left_.back()))
        return take_label({*c});
    }
  }

  void drop_unusable_text() {
    Positions text = left_;
    std::erase_if(text, [&](std::size_t c) { return !columns_.is_text(c); });
    if (options_.like && left_.size() <= features_wanted() + static_cast<std::size_t>(roles_.label.empty()))
      return;
    for (const Column& column : columns_.read(text)) {
      const std::size_t c = column.position;
      const std::size_t filled = columns_.rows() - columns_.facts(c).gaps;
      if (2 * columns_.facts(c).lists > filled) {
        throw InputError(
            fmt::format(
                "{}: column {} holds several numbers in each cell; give each number a column of its own, or ",
                columns_.csv().name(), columns_.title(c)) +
            setting("drop") + " it");
      }
      if (column.distinct() == 1 && filled == columns_.rows() && filled > 2)
        drop(c, "is the same in every row");
      if (column.is_free_text()) drop(c, "holds names or free text");
      if (filled >= 8 && column.distinct() <= kFewClasses && column.distinct() == columns_.rows())
        drop(c, "names the rows");
    }
    remove_dropped();
  }

  bool is_only_features() const {
    if (options_.like) return left_.size() <= features_wanted();
    if (left_.size() < 2) return true;
    const std::optional<Shape> square = square_of(left_.size());
    if (!square || !std::ranges::all_of(left_, [&](std::size_t c) { return columns_.facts(c).all_small; }))
      return false;
    return square->height >= kSurelyPictures || resembles_pictures(columns_.read(left_), *square);
  }

  // Few values, each of them repeated. Beside pixels, not nearly always the same, as a corner pixel is.
  bool is_like_classes(const Column& column) const {
    if (column.missing() > 0 && !column.is_text()) return false;
    const bool beside_pixels = square_of(left_.size() - 1).has_value();
    const std::size_t distinct = column.distinct();
    if (column.is_text()) return distinct > 1 && !has_empty_cell(column);
    std::map<double, std::size_t> counts;
    for (const double value : column.numbers) ++counts[value];
    const bool dominated = std::ranges::any_of(
        counts, [&](const auto& entry) { return 20 * entry.second > 19 * columns_.rows(); });
    const std::size_t most = beside_pixels ? std::clamp<std::size_t>(columns_.rows() / 2, 10, 100)
                                           : std::min(kFewClasses, columns_.rows() / 2);
    return is_whole(column) && distinct > 1 && distinct <= most && !(beside_pixels && dominated);
  }

  // "NA" can be a class, but an empty cell cannot.
  bool has_empty_cell(const Column& column) const {
    return column.missing() > 0 && std::ranges::count(columns_.cells(column.position), "") > 0;
  }

  // The run of columns of 0 and 1, from one end, that has exactly one 1 in each row.
  Positions one_hot_from(bool last) const {
    Positions run;
    std::vector<double> sums(columns_.rows());
    for (std::size_t i = 0; i + 1 < left_.size(); ++i) {
      const std::size_t c = left_[last ? left_.size() - 1 - i : i];
      if (columns_.facts(c).words + columns_.facts(c).gaps > 0) return {};
      const std::vector<double> values = columns_.read(c).numbers;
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
  bool holds_only(const NameIndex& classes, std::size_t c) const {
    return std::ranges::all_of(columns_.cells(c), [&](const std::string& cell) {
      return classes.find(cell) || (columns_.is_text(c) && !is_word(cell));
    });
  }

  // The last column, unless it cannot be a label; and the first or a column of text, where that is as
  // plausible.
  Positions candidates() const {
    const bool regression = options_.task.task == Task::kRegression;
    const Column last = columns_.read(left_.back());
    const bool last_has_classes = is_like_classes(last);
    const bool last_is_measured = !last.is_text() && last.missing() == 0 && last.distinct() > 1;
    const bool all_small = std::all_of(left_.begin() + 1, left_.end() - 1,
                                       [&](std::size_t c) { return columns_.facts(c).all_small; });
    const bool beside_pixels =
        square_of(left_.size() - 1) && (all_small || std::cmp_greater(left_.size(), kDigitShape.size()));
    if (regression && last_is_measured && !(beside_pixels && all_small)) return {left_.back()};

    Positions found;
    for (const std::size_t c : left_) {
      const bool may_be = c == left_.front() || is_class_name(columns_.name(c)) ||
                          is_target_name(columns_.name(c)) ||
                          (columns_.is_text(c) && (!last_has_classes || options_.like));
      if (c != left_.back() && may_be && is_like_classes(columns_.read(c))) found.push_back(c);
    }
    if (last_has_classes || (last_is_measured && !(beside_pixels && !found.empty())))
      found.push_back(left_.back());
    if (options_.like && found.size() > 1 && !options_.like->classes.empty()) {
      const NameIndex classes(options_.like->classes);
      Positions fitting = found;
      std::erase_if(fitting, [&](std::size_t c) { return !holds_only(classes, c); });
      if (!fitting.empty()) return fitting;
    }
    return found;
  }

  void take_label_by_place() {
    const std::string& file = columns_.csv().name();
    for (const bool last : {true, false}) {
      Positions run = one_hot_from(last);
      if (run.empty() || options_.like) continue;
      for (std::size_t& c : run) ++c;
      throw InputError(fmt::format("{}: columns {} to {} are one-hot. If they are the label, give ", file,
                                   run.front(), run.back()) +
                       setting("label") +
                       fmt::format(" {}; if not, give it the label's column", fmt::join(run, ",")));
    }
    const bool ends_unfilled =
        !options_.like && columns_.is_empty(column_asked_for(columns_, "last", "label"));
    const Positions found = ends_unfilled ? Positions() : candidates();
    if (found.size() != 1) {
      std::vector<std::string> titles(std::min<std::size_t>(found.size(), 6));
      std::transform(found.end() - titles.size(), found.end(), titles.begin(),
                     [&](std::size_t c) { return columns_.title(c); });
      throw InputError(fmt::format("{}: cannot tell which column holds the labels{}; give ", file,
                                   found.empty() ? "" : fmt::format(" ({}?)", fmt::join(titles, " or "))) +
                       setting("label") + " first, last, a name or a number");
    }
    if (!options_.like && !square_of(left_.size() - 1))
      say(fmt::format("taking column {} as the target (", columns_.title(found.front())) + setting("label") +
          ")");
    take_label(found);
  }

  const Columns& columns_;
  const ReadOptions& options_;
  Notes& notes_;
  Positions left_;
  std::vector<bool> is_dropped_;
  Roles roles_;
};

}  // namespace

Roles roles_of(const Columns& columns, const ReadOptions& options, Notes& notes) {
  if (!options.like || options.like->columns.empty()) return Undecided(columns, options, notes).decide();
  const Schema& model = *options.like;
  std::optional<Roles> known = roles_for_model(columns, options, model);
  Roles roles = known ? *known : Undecided(columns, options, notes).decide();
  roles.as_text.assign(roles.features.size(), false);
  for (std::size_t i = 0; i < std::min(roles.features.size(), model.columns.size()); ++i)
    roles.as_text[i] = model.columns[i].is_text;
  return roles;
}

}  // namespace nnladder
