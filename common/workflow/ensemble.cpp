#include "common/workflow/ensemble.hpp"

#include <fmt/format.h>

#include <numeric>

#include "common/error.hpp"
#include "common/workflow/out_of_fold.hpp"
#include "common/workflow/scorer.hpp"

namespace nnladder {
namespace {

// Each epoch is the sum of those members that have it. Its validation is their mean.
History summed(std::span<const Member* const> members) {
  History sums;
  std::vector<int> validated;
  for (const Member* member : members) {
    sums.resize(std::max(sums.size(), member->epochs.size()));
    validated.resize(sums.size());
    for (std::size_t e = 0; e < member->epochs.size(); ++e) {
      const EpochResult& own = member->epochs[e];
      EpochResult& sum = sums[e];
      sum.total += own.total;
      sum.samples += own.samples;
      sum.seconds += own.seconds;
      sum.steps = std::max(sum.steps, own.steps);
      if (!own.validation) continue;
      const Metrics mean = sum.validation.value_or(Metrics());
      const int count = ++validated[e];
      sum.validation = {mean.loss + (own.validation->loss - mean.loss) / count,
                        mean.accuracy + (own.validation->accuracy - mean.accuracy) / count};
    }
  }
  return sums;
}

}  // namespace

Ensemble::Ensemble(const Plan& plan, const Config& config, const Stages& stages, Note note)
    : plan_(plan),
      config_(config),
      stages_(stages),
      note_(std::move(note)),
      roster_(plan, config, stages),
      shares_(roster_.shares) {
  const int parts = tunes() ? roster_.settings() : static_cast<int>(roster_.members.size());
  for (int part = 0; part < parts; ++part) {
    const Job& job = members_of(part).front()->job;
    report_.parts.push_back({part, parts, job.model.text(), job.recipe});
  }
  is_told_.resize(parts);
}

const Member& Ensemble::leader() const {
  return roster_.members[std::ranges::max_element(shares_) - shares_.begin()];
}

Ensemble::Members Ensemble::members_of(int part) const {
  if (!tunes()) return {&roster_.members[part]};
  Members members;
  for (const Member& member : roster_.of_setting(part)) members.push_back(&member);
  return members;
}

std::optional<int> Ensemble::best_epoch() const {
  std::optional<int> latest;
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    const Member& member = roster_.members[i];
    if (shares_[i] > 0 && member.best && member.best->epoch < std::ssize(history_))
      latest = std::max(latest.value_or(0), member.best->epoch);
  }
  return latest;
}

Ending Ensemble::run(const TrainingCallbacks& callbacks) {
  const std::vector<Member>& members = roster_.members;
  const std::string& checkpoint = config_.checkpoint_path();
  const Stopwatch stopwatch;
  bool is_interrupted = false;
  MemberControl control{.patience = config_.patience,
                        .shows_states = !checkpoint.empty(),
                        .keeps_states = !tunes() && !checkpoint.empty(),
                        .note = note_};
  control.changed = [&] {
    tell_news(callbacks);
    std::size_t epochs = 0;
    for (const Member& member : members) epochs += member.epochs.size();
    if (checkpoint.empty() || epochs <= written_epochs_ || !pacer_.is_due()) return;
    written_epochs_ = epochs;
    pacer_.write([&] { write_checkpoint(checkpoint); });
  };
  control.stop = [&] {
    is_interrupted = is_interrupted || (callbacks.stop && callbacks.stop());
    const auto has_an_epoch = [](const Member& member) {
      return member.best || member.done * member.job.recipe.epochs > 1;
    };
    return is_interrupted || (config_.time_limit && stopwatch.seconds() > *config_.time_limit &&
                              std::ranges::any_of(members, has_an_epoch));
  };
  train_members(plan_, roster_.members, control);
  const bool is_stopped = is_interrupted && !std::ranges::all_of(members, &Member::has_ended);
  is_stopped ? share_among_begun() : conclude(callbacks);
  if (is_stopped) history_ = summed(Members{&leader()});
  seconds_ = stopwatch.seconds();
  if (!checkpoint.empty()) write_checkpoint(checkpoint);
  return is_stopped ? Ending::kStopped : Ending::kFinished;
}

// Progress is told as if all members kept step.
void Ensemble::tell_news(const TrainingCallbacks& callbacks) {
  double done = 0;
  for (const Member& member : roster_.members) {
    if (member.divergence && !tunes()) throw Divergence(*member.divergence);
    done += member.done / static_cast<double>(roster_.members.size());
  }
  const int steps = plan_.job.steps_per_epoch();
  const double epochs = done * plan_.job.recipe.epochs;
  const int epoch = std::min(static_cast<int>(epochs), plan_.job.recipe.epochs - 1);
  if (callbacks.progress && epoch >= 0)
    callbacks.progress({epoch, static_cast<int>((epochs - epoch) * steps), {}});

  for (EnsemblePart& part : report_.parts) {
    const Members members = members_of(part.index);
    if (is_told_[part.index] || !std::ranges::all_of(members, &Member::has_ended)) continue;
    is_told_[part.index] = true;
    part.diverged = !std::ranges::all_of(members, &Member::is_finished);
    if (!part.diverged) {
      const OutOfFold held(members);
      part.held_out = held.score(held.logits_of(members));
    }
    if (const std::optional<BestEpoch>& best = members.front()->best; best && !tunes())
      part.best_epoch = best->epoch;
    if (callbacks.end_part) callbacks.end_part(part);
  }
}

// The members that have a whole epoch, or without any such, those that have weights at all.
void Ensemble::share_among_begun() {
  const std::vector<Member>& members = roster_.members;
  const bool needs_epoch =
      std::ranges::any_of(members, [](const Member& member) { return member.best.has_value(); });
  for (std::size_t i = 0; i < members.size(); ++i)
    shares_[i] = (needs_epoch ? members[i].best.has_value() : !members[i].parameters().empty())
                     ? roster_.shares[i]
                     : 0;
  const double total = std::accumulate(shares_.begin(), shares_.end(), 0.0);
  if (total == 0) throw Divergence("every setting diverged; try a lower " + setting("learning_rate"));
  for (double& share : shares_) share /= total;
}

void Ensemble::mix_settings() {
  std::vector<int> finished;
  for (const EnsemblePart& part : report_.parts) {
    if (part.held_out) finished.push_back(part.index);
  }
  const auto ended = std::ranges::count(is_told_, true);
  if (ended < std::ssize(is_told_) && note_)
    note_(setting("time_limit") +
          fmt::format(" ended the search after {} of {} settings", ended, is_told_.size()));
  if (finished.empty() && ended == std::ssize(is_told_))
    throw Divergence("every setting diverged; try a lower " + setting("learning_rate"));
  if (finished.empty()) return share_among_begun();

  const OutOfFold held(members_of(finished.front()));
  std::vector<std::vector<double>> candidates;
  candidates.reserve(finished.size());
  for (const int part : finished) candidates.push_back(held.logits_of(members_of(part)));
  const std::vector<double> mix = held.best_mix(candidates);
  std::ranges::fill(shares_, 0);
  const int each = plan_.ensemble->members;
  for (std::size_t i = 0; i < finished.size(); ++i)
    std::fill_n(&shares_[finished[i] * each], each, mix[i] / each);
}

void Ensemble::conclude(const TrainingCallbacks& callbacks) {
  shares_ = roster_.shares;
  if (tunes()) mix_settings();
  Members mixed;
  std::vector<double> shares;
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    report_.parts[tunes() ? i / plan_.ensemble->members : i].share += shares_[i];
    if (shares_[i] == 0) continue;
    mixed.push_back(&roster_.members[i]);
    shares.push_back(shares_[i]);
  }
  report_.members = static_cast<int>(mixed.size());
  const OutOfFold held(mixed);
  report_.out_of_fold = held.assess(held.logits_of(mixed, shares));

  const auto& top = *std::ranges::max_element(report_.parts, {}, &EnsemblePart::share);
  history_ = summed(tunes() ? members_of(top.index) : mixed);
  for (std::size_t epoch = 0; epoch < history_.size() && callbacks.end_epoch; ++epoch)
    callbacks.end_epoch(static_cast<int>(epoch), history_[epoch]);
}

void Ensemble::write_checkpoint(const Path& path) {
  if (fingerprint_.empty()) fingerprint_ = plan_.data_fingerprint();
  if (!report_.out_of_fold) share_among_begun();
  std::vector<MemberFile> files;
  for (const Member& member : roster_.members) {
    const RunRecord record{member.job.recipe, member.stage->name, member.job.precision, plan_.job.threads,
                           plan_.data.name,   fingerprint_,       member.epochs,        member.best};
    const bool is_closed =
        member.is_closed || (member.is_finished && (tunes() || member.state.parameters.empty()));
    Safetensors file =
        checkpoint_contents(member.job.model, plan_.schema,
                            is_closed ? State{member.parameters(), {}, {}} : member.state, record);
    mark_as_member(file, {plan_.ensemble->members, tunes(), is_closed});
    files.push_back({std::move(file), shares_[files.size()]});
  }
  save_contents(path, joined(std::move(files)), plan_.job.precision == Precision::kFp64);
}

// As `evaluate` would score the saved file.
Assessment Ensemble::assess(const Dataset& data) {
  Placement placement = config_.placement;
  if (placement.precision) placement.stage = stage();
  const Scorer scorer(std::make_shared<TrainedNetwork>(network()), placement, stages_, {});
  const Assessment result =
      scorer.assess_conformed(data, plan_.job.recipe.loss, /*scores_probabilities=*/false);
  require_finite(result.metrics);
  return result;
}

TrainedNetwork Ensemble::network() const {
  TrainedNetwork network{plan_.schema, {}, plan_.job.precision == Precision::kFp64};
  for (std::size_t i = 0; i < shares_.size(); ++i) {
    const Member& member = roster_.members[i];
    if (shares_[i] > 0) network.members.push_back({member.job.model, member.parameters(), shares_[i]});
  }
  std::ranges::stable_sort(network.members, std::greater{}, &TrainedMember::share);
  return network;
}

}  // namespace nnladder
