// The table of a recipe's options. Each one's flag, its check, its field in a checkpoint and its binding to
// Python follow from its row. docs/architecture.md says what else a new one needs.
//
//   field:        in Recipe, which has its type and its default. It is also the key in a checkpoint, so
//                 renaming it needs a new format version.
//   setting:      in the library's Settings, and in messages.
//   flag:         without its dashes. With underscores for dashes, it is Python's parameter.
//   least, below: a number's range. For a choice, `least` is the first that a user may name.
//
// Adam's betas are one option for two fields, and its epsilon is none. Those three are spelled out.
#pragma once

// clang-format off
#define NNL_RECIPE_OPTIONS(X) \
  /* field            setting          flag               least, below */ \
  X(epochs,           epochs,          "epochs",          0, INFINITY, "Passes over the data (3); 0 only evaluates") \
  X(batch,            batch,           "batch",           1, INFINITY, "Samples a step (128)") \
  X(optimizer,        optimizer,       "optimizer",       0, INFINITY, "(sgd)") \
  X(rate,             learning_rate,   "lr",              0, INFINITY, "Learning rate, or the schedule's peak (0.1; for Adam 0.001; for Muon 0.02)") \
  X(momentum,         momentum,        "momentum",        0, 1,        "SGD's or Muon's momentum (0; for Muon 0.9)") \
  X(nesterov,         nesterov,        "nesterov",        0, INFINITY, "Nesterov's momentum (only for Muon)") \
  X(norm_rate_factor, bn_lr_factor,    "bn-lr-factor",    0, INFINITY, "With Muon: batch norm's biases take SGD steps, at this times the rate (1)") \
  X(sgd_rate_factor,  sgd_lr_factor,   "sgd-lr-factor",   0, INFINITY, "The same for the last layer, the other biases and batch norm's weights (1)") \
  X(weight_decay,     weight_decay,    "weight-decay",    0, INFINITY, "(0; for AdamW 0.01)") \
  X(schedule,         schedule,        "schedule",        0, INFINITY, "(constant)") \
  X(loss,             loss,            "loss",            0, INFINITY, "(cross-entropy; for real-valued targets mse)") \
  X(initialization,   init,            "init",            1, INFINITY, "Default: He before ReLU, else Xavier") \
  X(label_smoothing,  label_smoothing, "label-smoothing", 0, 1,        "The share of a label that all classes get (0)") \
  X(class_weights,    class_weights,   "class-weights",   0, INFINITY, "A weight in the loss for each class, as in fraud=20,unsure=0.5, or balanced:\neach class counts as much, whatever its size (none)") \
  X(augmentation,     augment,         "augment",         0, INFINITY, "Mirror training pictures at random, move them by up to N pixels, or both (none).\naltflip mirrors each in every other epoch, and reflect fills the edge that a shift bares") \
  X(seed,             seed,            "seed",            0, INFINITY, "Decides the first weights, the order, dropout and augmentation (0)") \
  X(shuffle,          shuffle,         "shuffle",         0, INFINITY, "Keep the samples' order")
// clang-format on
