#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

/// As in torch.nn.functional; docs/compatibility.md lists the differences. Half types compute in
/// float32 and round once.
namespace quorem::nn {

// Activations.

Tensor relu(const Tensor& input);
Tensor relu6(const Tensor& input);
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);
Tensor elu(const Tensor& input, double alpha = 1);
Tensor selu(const Tensor& input);
enum class GeluApproximation : uint8_t { None, Tanh };
Tensor gelu(const Tensor& input, GeluApproximation approximate = GeluApproximation::None);
Tensor sigmoid(const Tensor& input);
Tensor logsigmoid(const Tensor& input);
Tensor silu(const Tensor& input);
Tensor mish(const Tensor& input);
/// `log(1 + exp(beta*input))/beta`, or the input itself where `beta*input` passes `threshold`.
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
Tensor hardtanh(const Tensor& input, double min_val = -1, double max_val = 1);
Tensor hardsigmoid(const Tensor& input);
Tensor hardswish(const Tensor& input);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& input, int dim = -1);
Tensor softmax(const Tensor& input, int dim = -1);
Tensor log_softmax(const Tensor& input, int dim = -1);

// Layers.

/// `input @ weight.T + bias`, where `weight` is (outputs, inputs).
Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {});
/// The rows of `weight` that `input` numbers. Row `padding_idx` gets no gradient. A number that is
/// negative or too large throws IndexError when the result is computed.
Tensor embedding(const Tensor& input, const Tensor& weight,
                 std::optional<int64_t> padding_idx = {});
/// int64, with a new last axis. With -1 classes, reads the tensor to find the largest.
Tensor one_hot(const Tensor& tensor, const Size& num_classes = -1);
/// Zeroes each element with probability `p`, and divides the rest by `1 - p`. Training needs a
/// `key` from `random`.
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true,
               const std::optional<Tensor>& key = {});
enum class Padding : uint8_t { Constant, Reflect, Replicate, Circular };
/// `widths` is the (before, after) of the last axis, then of the one before it, and so on. A
/// negative width crops.
Tensor pad(const Tensor& input, const std::vector<Size>& widths, Padding mode = Padding::Constant,
           const Scalar& value = 0);

// Norms.

/// Divides by the `p`-norm along `dim`, or by `eps` if that is greater.
Tensor normalize(const Tensor& input, double p = 2, const Axes& dim = 1, double eps = 1e-12);
/// The two broadcast. Neither norm counts as less than `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int dim = 1, double eps = 1e-8);
/// The `p`-norm of `x1 - x2 + eps` along the last axis.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

/// Over the last axes, whose sizes are `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);
/// Divides by the root mean square of the last axes. `eps` defaults to the epsilon of the dtype
/// that it computes in.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape,
                const std::optional<Tensor>& weight = {}, std::optional<double> eps = {});
/// Over each group of channels of each sample of (batch, channels, ...).
Tensor group_norm(const Tensor& input, int64_t num_groups, const std::optional<Tensor>& weight = {},
                  const std::optional<Tensor>& bias = {}, double eps = 1e-5);
/// Over each channel of (batch, channels, ...). Training uses the batch's own statistics, and
/// assigns to the running ones unless they are null. Otherwise it uses the running ones.
Tensor batch_norm(const Tensor& input, Tensor* running_mean, Tensor* running_var,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  bool training = false, double momentum = 0.1, double eps = 1e-5);
/// As `batch_norm`, but over each channel of each sample.
Tensor instance_norm(const Tensor& input, Tensor* running_mean = nullptr,
                     Tensor* running_var = nullptr, const std::optional<Tensor>& weight = {},
                     const std::optional<Tensor>& bias = {}, bool use_input_stats = true,
                     double momentum = 0.1, double eps = 1e-5);

// Convolutions and pools take ([batch,] channels, ...), with one, two or three spatial axes last.

/// One value for each spatial axis, or one for all.
using PerAxis = std::vector<int64_t>;

struct ConvolutionOptions {
  PerAxis stride = {1};
  PerAxis padding = {0};
  PerAxis dilation = {1};
  int64_t groups = 1;
  /// In place of `padding`, as much as keeps the input's size; an odd element goes at the end.
  bool same_padding = false;
};

/// `weight` is (filters, channels / groups, taps...).
Tensor conv1d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvolutionOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvolutionOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const ConvolutionOptions& options = {});

struct TransposedConvolutionOptions {
  PerAxis stride = {1};
  PerAxis padding = {0};
  /// Elements added at the end, to choose among the sizes that a stride maps to one.
  PerAxis output_padding = {0};
  int64_t groups = 1;
  PerAxis dilation = {1};
};

/// A convolution's gradient by its input. `weight` is (channels, filters / groups, taps...).
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {},
                        const TransposedConvolutionOptions& options = {});
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {},
                        const TransposedConvolutionOptions& options = {});
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias = {},
                        const TransposedConvolutionOptions& options = {});

struct MaxPoolOptions {
  /// By default, the kernel's size.
  PerAxis stride;
  PerAxis padding = {0};
  PerAxis dilation = {1};
  /// Keeps a last window that overhangs the end.
  bool ceil_mode = false;
  /// In place of `padding`, the elements before and after each axis, however many.
  SizePairs padding_pairs;
};

Tensor max_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& input, const PerAxis& kernel_size,
                  const MaxPoolOptions& options = {});
/// Where a pool of `rank` spatial axes finds each maximum: its int64 position among the flattened
/// spatial axes. Of ties, the first.
Tensor max_pool_indices(const Tensor& input, int rank, const PerAxis& kernel_size,
                        const MaxPoolOptions& options = {});

struct AveragePoolOptions {
  /// By default, the kernel's size.
  PerAxis stride;
  PerAxis padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override;
  PerAxis dilation = {1};
  /// In place of `padding`, the elements before and after each axis, however many.
  SizePairs padding_pairs;
};

Tensor avg_pool1d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, const PerAxis& kernel_size,
                  const AveragePoolOptions& options = {});

// Of `n` elements into `m`, output `i` covers those from floor(i*n/m) up to ceil((i + 1)*n/m).
// `output_size` has one size for each spatial axis, or one for all.

Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size);
Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size);
Tensor adaptive_max_pool3d(const Tensor& input, const Shape& output_size);
/// As `max_pool_indices`.
Tensor adaptive_max_pool_indices(const Tensor& input, int rank, const Shape& output_size);
Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size);
Tensor adaptive_avg_pool3d(const Tensor& input, const Shape& output_size);

// Resampling.

enum class Interpolation : uint8_t { Nearest, NearestExact, Linear, Cubic, Area };

/// Where output `i` of `m` lies among `n` inputs, at a scale of `s`. The names are ONNX's.
enum class Coordinates : uint8_t {
  HalfPixel,           // (i + 0.5)/s - 0.5
  HalfPixelSymmetric,  // (i + 0.5 - m/2)/s + n/2 - 0.5
  PytorchHalfPixel,    // As HalfPixel, but 0 if m is 1
  AlignCorners,        // i*(n - 1)/(m - 1)
  Asymmetric,          // i/s
  TfHalfPixelForNn,    // (i + 0.5)/s
  TfCropAndResize,     // As AlignCorners, across `roi`
};

enum class NearestRounding : uint8_t { Floor, Ceil, RoundPreferFloor, RoundPreferCeil };

struct InterpolateOptions {
  /// One for each resized axis, or one for all. Either follows from the other. Given both, `size`
  /// is the result's, and `scale_factor` maps the coordinates.
  Shape size;
  std::vector<double> scale_factor;
  Interpolation mode = Interpolation::Nearest;
  bool align_corners = false;
  /// Maps the coordinates by the ratio of the sizes, whatever `scale_factor` is.
  bool recompute_scale_factor = false;
  /// Widens the filter of an axis that shrinks.
  bool antialias = false;
  /// Those that are resized. By default, all after batch and channels.
  std::optional<std::vector<int>> axes;
  /// By default, PyTorch's for the mode.
  std::optional<Coordinates> coordinates;
  NearestRounding rounding = NearestRounding::Floor;
  /// By default -0.75, or -0.5 with `antialias`.
  std::optional<double> cubic_coefficient;
  /// Whether taps beyond the ends are dropped, in place of repeating the ends. By default, they are
  /// with `antialias`.
  std::optional<bool> exclude_outside;
  /// For TfCropAndResize, the start and the end in each resized axis, as shares of it.
  std::vector<std::pair<double, double>> roi;
  /// For TfCropAndResize, the result beyond the input.
  double extrapolation_value = 0;
};

/// Resizes. The nearest modes keep any dtype, and the others give float32 for integers.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

enum class GridPadding : uint8_t { Zeros, Border, Reflection };

struct GridSampleOptions {
  /// Nearest, Linear or Cubic.
  Interpolation mode = Interpolation::Linear;
  GridPadding padding_mode = GridPadding::Zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, and not their outer edges.
  bool align_corners = false;
};

/// Samples (batch, channels, spatial...) at the points of `grid`, which is (batch, points...,
/// coordinates). Coordinates run from -1 to 1, and the last spatial axis has the first of them.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});
/// The grid by which `grid_sample` gives a result of `size`, under the affine maps `theta`, which
/// are (batch, 2, 3) or (batch, 3, 4).
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false);

// Recurrent layers, each one layer in one direction. The input is (time, [batch,] features), and a
// state ([batch,] hidden). A state that is not given starts at zero.

/// As in torch.nn.LSTM and its kin, with the rows of the gates stacked.
struct RecurrentWeights {
  Tensor weight_ih;
  Tensor weight_hh;
  std::optional<Tensor> bias_ih;
  std::optional<Tensor> bias_hh;
};

struct RecurrentOptions {
  /// The input and the output are (batch, time, ...).
  bool batch_first = false;
  /// Runs from each sequence's last step to its first.
  bool reverse = false;
  /// Integers, one for each sequence. Steps from there on keep the state, and output zeros.
  std::optional<Tensor> lengths;
  /// In place of tanh for `rnn`; sigmoid and tanh for `gru`; and sigmoid, tanh and tanh for `lstm`.
  std::vector<std::function<Tensor(const Tensor&)>> activations;
};

struct LstmOptions {
  /// (projected, hidden). It multiplies each hidden state.
  std::optional<Tensor> weight_hr;
  /// (3 * hidden,), by which the input, forget and output gates see the cell.
  std::optional<Tensor> peepholes;
  /// The forget gate is one less the input gate.
  bool input_forget = false;
};

struct Recurrence {
  /// The hidden state after each step.
  Tensor output;
  /// The last hidden state, and after it an LSTM's last cell.
  std::vector<Tensor> states;
};

Recurrence rnn(const Tensor& input, const std::optional<Tensor>& hidden,
               const RecurrentWeights& weights, const RecurrentOptions& options = {});
/// The gates are reset, update and new. Without `linear_before_reset`, the reset gate multiplies
/// the state, and not its product with the weights.
Recurrence gru(const Tensor& input, const std::optional<Tensor>& hidden,
               const RecurrentWeights& weights, const RecurrentOptions& options = {},
               bool linear_before_reset = true);
/// The gates are input, forget, cell and output.
Recurrence lstm(const Tensor& input, const std::optional<Tensor>& hidden,
                const std::optional<Tensor>& cell, const RecurrentWeights& weights,
                const RecurrentOptions& options = {}, const LstmOptions& variant = {});

// Attention.

struct RopeOptions {
  /// They broadcast to all but the input's last axis. By default 0, 1, ... along axis -2.
  std::optional<Tensor> positions;
  /// Pair `k` of `n` turns by `base^(-k/n)` radians from one position to the next,
  double base = 10000;
  /// or by `frequencies[k]`. Features beyond these pairs pass unchanged.
  std::optional<Tensor> frequencies;
  /// Pair `k` is the features `2k` and `2k + 1`, in place of `k` and `n + k`.
  bool interleaved = false;
};

/// Rotary position embedding of (..., time, features). `offset` is added to the positions.
Tensor rope(const Tensor& input, const Operand& offset = 0, const RopeOptions& options = {});

struct AttentionOptions {
  /// Bools say which keys a query sees; floats are added to the scores.
  std::optional<Tensor> attn_mask;
  /// Query `i` sees keys 0 to `query_offset + i`.
  bool is_causal = false;
  /// By default, one over the square root of the keys' last size.
  std::optional<double> scale;
  /// Each head of keys and values serves a run of query heads. Heads are axis -3.
  bool enable_gqa = false;
  /// With `is_causal`, how many keys come before the first query. A tensor broadcasts to the axes
  /// before the queries.
  Operand query_offset = 0;
  /// With `is_causal`, how many of the latest keys a query sees, its own included.
  std::optional<int64_t> window;
  /// Of the weights, as by `dropout`.
  double dropout_p = 0;
  std::optional<Tensor> dropout_key;
};

/// (..., queries, features), (..., keys, features) and (..., keys, outputs) give (..., queries,
/// outputs). A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

// Losses.

/// `BatchMean` divides the sum by the size of the first axis. Only `kl_div` takes it.
enum class Reduction : uint8_t { None, Mean, Sum, BatchMean };

struct ClassLossOptions {
  /// One for each class. A mean over class numbers divides by the sum of their weights.
  std::optional<Tensor> weight;
  /// A target that adds nothing, and that a mean does not count.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// `input` is logits, (classes,) or (batch, classes, ...). `target` is class numbers, without that
/// axis, or probabilities, with it.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const ClassLossOptions& options = {}, double label_smoothing = 0);
/// `input` is log-probabilities, and `target` class numbers.
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options = {});

// In these, `input` and `target` have one shape, to which the weights broadcast.

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean);
/// Half the squared difference up to `delta`, and its tangent beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
                  double delta = 1);
/// `huber_loss` over `beta`, or `l1_loss` if that is 0.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      Reduction reduction = Reduction::Mean, double beta = 1);
/// `input` is log-probabilities. A target of probability 0 adds nothing.
Tensor kl_div(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::Mean,
              bool log_target = false);
/// `input` is the rate, or its logarithm. `full` adds Stirling's approximation of `log(target!)`.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input = true,
                        bool full = false, double eps = 1e-8,
                        Reduction reduction = Reduction::Mean);
/// `input` is the mean. `var` broadcasts to it or lacks its last axis, and counts as at least
/// `eps`. `full` adds the constant term.
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var,
                         bool full = false, double eps = 1e-6,
                         Reduction reduction = Reduction::Mean);
/// `log(1 + exp(-target * input))`, for targets of 1 and -1.
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        Reduction reduction = Reduction::Mean);
/// `input` where the target is 1, and how far it falls short of `margin` where that is -1.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin = 1,
                            Reduction reduction = Reduction::Mean);
/// `input` is probabilities. No logarithm counts as less than -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight = {},
                            Reduction reduction = Reduction::Mean);
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight = {},
                                        Reduction reduction = Reduction::Mean,
                                        const std::optional<Tensor>& pos_weight = {});

// Losses that compare samples. A target is 1 or -1.

/// How far `target * (input1 - input2)` falls short of `margin`.
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin = 0, Reduction reduction = Reduction::Mean);
/// Of the cosine of two rows: 1 less it for a target of 1, and its excess over `margin` for -1.
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin = 0, Reduction reduction = Reduction::Mean);
/// How far the anchor's `pairwise_distance` to the negative falls short of that to the positive
/// plus `margin`. With `swap`, the positive stands for the anchor if it is nearer the negative.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin = 1, double p = 2, double eps = 1e-6, bool swap = false,
                           Reduction reduction = Reduction::Mean);

}  // namespace quorem::nn
