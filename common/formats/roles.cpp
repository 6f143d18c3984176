#include "common/formats/roles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "common/data/column_rules.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/formats/label_place.hpp"
#include "common/formats/model_roles.hpp"

namespace nnladder {
namespace {

// The columns that have no role yet.
class Undecided {
 public:
  Undecided(const Columns& columns, const ReadOptions& options, Dataset& data, Notes& notes)
      : columns_(columns), options_(options), data_(data), notes_(notes), left_(columns.size()) {
    std::iota(left_.begin(), left_.end(), 0);
  }

  Roles decide() {
    take_label_asked_for();
    drop_as_asked();
    drop_nameless_empty_columns();
    refuse_repeated_names();
    if (label_.empty() && has_surplus()) take_label_by_sure_name();
    drop_row_names();
    if (has_surplus()) apply_column_rules();
    if (label_.empty() && has_surplus()) take_label_by_name_at_an_end();
    if (label_.empty() && !is_only_features()) take_label_by_place();
    return {label_, left_};
  }

 private:
  void say(const Message& decision) const { notes_.push_back(data_.where() + decision); }
  std::optional<std::size_t> named(const std::string& name) const { return columns_.names().find(name); }
  std::size_t features_wanted() const { return options_.like ? options_.like->raw_shape().size() : 0; }
  bool has_surplus() const { return left_.size() > features_wanted(); }

  void take_label(const Positions& label) {
    label_ = label;
    std::erase_if(left_, [&](std::size_t c) { return contains(label, c); });
    std::erase_if(data_.table.columns,
                  [&](const Column& column) { return contains(label, column.position); });
  }

  void take_label_asked_for() {
    if (!options_.label.empty()) return take_label(columns_.names().asked_for({options_.label}, "label"));
    if (options_.like) take_label(label_named_as_in_training(columns_, *options_.like));
  }

  void drop_as_asked() {
    const auto drop = [&](std::size_t c, const char* reason) {
      if (contains(label_, c))
        throw InputError(setting(reason) +
                         fmt::format(" names column {}, which is the label", columns_.title(c)));
      if (std::erase(left_, c) > 0) data_.dropped.push_back(columns_.title(c));
    };
    for (const std::size_t c : columns_.names().asked_for(options_.drop, "drop")) drop(c, "drop");
    if (!options_.group.empty()) drop(columns_.names().one_asked_for(options_.group, "group"), "group");
    if (!options_.sample_weight.empty())
      drop(columns_.names().one_asked_for(options_.sample_weight, "sample_weight"), "sample_weight");
    if (!options_.id.empty() && has_surplus())
      std::erase(left_, columns_.names().one_asked_for(options_.id, "id"));
  }

  void drop_nameless_empty_columns() {
    if (!has_surplus()) return;
    const std::size_t count =
        std::erase_if(left_, [&](std::size_t c) { return columns_.is_empty(c) && columns_.name(c).empty(); });
    if (count > 0) say(fmt::format("leaving out {} empty columns", count));
  }

  void refuse_repeated_names() const {
    std::map<std::string, std::size_t> seen;
    for (const Positions& group : {label_, left_}) {
      for (const std::size_t c : group) {
        if (columns_.is_empty(c) || columns_.name(c).empty()) continue;
        const auto [earlier, is_new] = seen.try_emplace(columns_.name(c), c);
        if (is_new) continue;
        throw InputError(
            fmt::format("{}columns {} and {} are both called '{}'; rename one, or give its number to ",
                        data_.where(), earlier->second + 1, c + 1, earlier->first) +
            setting("drop"));
      }
    }
  }

  // pandas and R write their row names first, under no name. A model of nameless inputs may be given too few
  // rows for an identifier's values to show, so there a column too many is also known by the name id.
  void drop_row_names() {
    if (columns_.csv().header().empty() || !has_surplus() || left_.size() + label_.size() < 2) return;
    const std::size_t c = left_.front();
    const std::string name = lowercase(columns_.name(c));
    const bool is_called_so = name == "id" || name == "index" || name == "unnamed: 0" ||
                              name.ends_with("_id") || columns_.name(c).ends_with("Id");
    if (!(name.empty() || (options_.like && is_called_so)) || (!label_.empty() && c > label_.front()) ||
        contains(declared_.categorical, c) || contains(declared_.numeric, c))
      return;
    data_.dropped.push_back(columns_.title(c));
    say(fmt::format("leaving out column {}, which names the rows", columns_.title(c)));
    left_.erase(left_.begin());
  }

  void take_label_by_sure_name() {
    for (const std::string& name : sure_label_names()) {
      if (const auto c = named(name); c && contains(left_, *c)) return take_label({*c});
    }
  }

  // These may also be features, so they count only at an end. Beside an x, a y is as likely to be a
  // coordinate.
  void take_label_by_name_at_an_end() {
    for (const std::string name : {"digit", "y"}) {
      const auto c = named(name);
      const bool is_coordinate = name == "y" && named("x") && left_.size() > 2;
      if (c && !is_coordinate && (*c == left_.front() || *c == left_.back())) return take_label({*c});
    }
  }

  // No rule can apply to so many rows of bytes, which may be pixels, so those are not read yet.
  void apply_column_rules() {
    constexpr std::size_t kMostDistinctBytes = 256;
    Positions doubtful = left_;
    std::erase_if(doubtful, [&](std::size_t c) {
      return columns_.facts(c).all_small && columns_.rows() > kMostDistinctBytes &&
             !contains(declared_.categorical, c);
    });
    data_.table.columns = columns_.read(doubtful, [&](std::size_t c) {
      return contains(declared_.categorical, c) ||
             (!columns_.holds_numbers(c) && !(options_.like && columns_.facts(c).words == 0));
    });
    settle_kinds(data_, declared_, notes_);

    const std::size_t needed =
        std::max<std::size_t>(1, features_wanted()) + static_cast<std::size_t>(label_.empty());
    Positions spared;
    if (options_.like && left_.size() <= needed)
      std::ranges::copy_if(doubtful, std::back_inserter(spared),
                           [&](std::size_t c) { return !columns_.is_empty(c); });
    // A regression's target may be whole, and different in each row.
    if (const auto y = named("y"); label_.empty() && y) spared.push_back(*y);
    if (label_.empty() && !doubtful.empty() && doubtful.back() == left_.back() &&
        identity_of(data_.table.columns.back()) == Identity::kCrowded)
      spared.push_back(left_.back());
    const std::size_t unread = left_.size() - doubtful.size();
    std::vector<bool> is_useless(columns_.size());
    for (const Column& column :
         leave_out_useless_columns(data_, needed - std::min(needed, unread), spared, notes_))
      is_useless[column.position] = true;
    std::erase_if(left_, [&](std::size_t c) { return is_useless[c]; });
  }

  bool is_only_features() const {
    if (options_.like) return !has_surplus();
    if (left_.size() < 2) return true;
    if (options_.overrides.size) return pictures_of(*options_.overrides.size, left_.size()).has_value();
    const std::optional<Shape> square = square_of(left_.size());
    if (!square || !std::ranges::all_of(left_, [&](std::size_t c) { return columns_.facts(c).all_small; }))
      return false;
    return square->height >= kSurelyPictures || resembles_pictures(columns_.read_numbers(left_), *square);
  }

  void take_label_by_place() {
    const std::size_t c = label_by_place(columns_, left_, data_, options_);
    if (!options_.like && !square_of(left_.size() - 1))
      say(fmt::format("taking column {} as the target (", columns_.title(c)) + setting("label") + ")");
    take_label({c});
  }

  const Columns& columns_;
  const ReadOptions& options_;
  Dataset& data_;
  Notes& notes_;
  Positions left_;
  Positions label_;
  Declarations declared_{options_.like ? Overrides() : options_.overrides,
                         columns_.names()};  // a model knows
};

}  // namespace

Roles roles_of(const Columns& columns, const ReadOptions& options, Dataset& data, Notes& notes) {
  const bool knows_columns = options.like && !options.like->columns.empty();
  const std::optional<Roles> known =
      knows_columns ? roles_for_model(columns, options, *options.like) : std::nullopt;
  return known ? *known : Undecided(columns, options, data, notes).decide();
}

}  // namespace nnladder
