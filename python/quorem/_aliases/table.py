"""NumPy's and PyTorch's names that Quorem takes besides its own, and those that it explains."""

#: By the module that has its meaning. `name` is a function of `quorem`, `.name` is a method of
#: Tensor, and `+name` is both. `name=other` means what that module calls `other`.
#: `linalg.name` and its kin belong to that one of Quorem's modules.
ALIASES = {
    "quorem._core": """
        +absolute=abs +arccos=acos +arccosh=acosh +arcsin=asin +arcsinh=asinh +arctan2=atan2
        +arctan=atan +arctanh=atanh around=round +bitwise_not=bitwise_invert +bmm=matmul
        broadcast_tensors=broadcast_arrays cat=concat +clamp=clip concatenate=concat
        +conj_physical=conj +conjugate=conj device=Device +div=divide dtype=DType +eq=equal
        +fix=trunc +ge=greater_equal +ger=outer +gt=greater invert=bitwise_invert +le=less_equal
        left_shift=bitwise_left_shift +lt=less +mm=matmul mod=remainder +movedim=moveaxis
        +mul=multiply +mv=matmul ndarray=Tensor +ne=not_equal +neg=negative permute=permute_dims
        power=pow promote_types=result_type right_shift=bitwise_right_shift row_stack=vstack
        +sgn=sign +sub=subtract +swapdims=swapaxes +tensor_split=array_split trapz=trapezoid
        +true_divide=divide +unbind=unstack unsqueeze=expand_dims

        .acos .acosh .add .allclose .argwhere .asin .asinh .atan .atan2 .atanh .bincount
        .bitwise_and .bitwise_left_shift .bitwise_or .bitwise_right_shift .bitwise_xor .broadcast_to
        .copysign .corrcoef .cosh .cov .diag .diff .divide .equal=array_equal .erf .expm1
        .floor_divide .greater .greater_equal .hypot .isclose .kron .less .less_equal .log10 .log2
        .logaddexp .logical_and .logical_not .logical_or .logical_xor .logsumexp .matmul .maximum
        .minimum .moveaxis .multiply .nan_to_num .nanmean .nanquantile .nansum .negative .nextafter
        .not_equal .outer .positive .quantile .reciprocal .remainder .roll .scatter_add
        .searchsorted .signbit .sinh .subtract .take .tan .topk .tril .triu .trunc
    """,
    "quorem.nn": """
        conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity
        layer_norm +log_softmax pairwise_distance +relu selu +sigmoid +softmax
    """,
    "quorem.linalg": "+cholesky +det +inverse=inv +matrix_power +slogdet",
    "quorem.random": "random.PRNGKey=key",
    "quorem._aliases.algebra": """
        +adjoint +cross .H linalg.cond linalg.multi_dot +logdet +pinverse polar polyfit
        real_if_close +resolve_conj roots view_as_complex view_as_real
    """,
    "quorem._aliases.dtypes": """
        bool_ byte cdouble cfloat complexfloating csingle=cfloat double float=single floating half
        inexact int=intc int_=long intc integer intp=long long number short signedinteger single
        ubyte uint uintc uintp=uint ulong=uint unsignedinteger ushort

        get_default_dtype +is_complex +is_floating_point is_tensor iscomplexobj=is_complex isrealobj
        isscalar issubdtype

        .bfloat16=to_bfloat16 .bool=to_bool .byte=to_uint8 .cdouble=to_complex128
        .cfloat=to_complex64 .char=to_int8 .cpu .double=to_float64 .element_size .float=to_float32
        .half=to_float16 .int=to_int32 .is_cpu .is_cuda .itemsize .long=to_int64 .short=to_int16 .to
        .type=to_type .type_as .view
    """,
    "quorem._aliases.creation": """
        array as_tensor asanyarray=as_tensor ascontiguousarray bartlett bartlett_window blackman
        blackman_window c_ +clone copy=clone diag_indices DoubleTensor euler_gamma FloatTensor
        from_numpy frombuffer fromfunction fromiter geomspace hamming hamming_window hann_window
        hanning identity indices IntTensor ix_ kaiser logspace LongTensor mgrid ndindex ogrid r_ s_
        tensor tri tril_indices tril_indices_from triu_indices triu_indices_from vander

        .new_empty=new_zeros .new_full .new_ones .new_tensor .new_zeros
    """,
    "quorem._aliases.shapes": """
        append apply_along_axis block block_diag cartesian_prod +chunk column_stack +diag_embed
        +diagflat +dsplit dstack +fliplr +flipud +hsplit lib +narrow ndim +numel resize rollaxis
        +rot90 shape size +t transpose +unflatten +vsplit

        .dim=ndim .expand_as .flat .is_contiguous .ndimension=ndim .nelement=numel .repeat
        .reshape_as .split .tile .unfold .view_as=reshape_as
    """,
    "quorem._aliases.indexing": """
        choose compress delete extract +gather +index_add +index_copy +index_fill +index_select
        insert +masked_fill +masked_scatter +masked_select ravel_multi_index +repeat_interleave
        +scatter +select +take_along_dim trim_zeros unravel_index

        .where
    """,
    "quorem._aliases.arithmetic": """
        +addcdiv +addcmul +addmm +addmv=addmm array_equiv +baddbmm=addmm cbrt +clamp_max +clamp_min
        +deg2rad degrees=rad2deg divmod=quotient_and_remainder +exp2 fabs +float_power +fmax +fmin
        +fmod +frac +frexp +gcd +heaviside +inner iscomplex +isneginf +isposinf +isreal +lcm +ldexp
        +lerp +logaddexp2 +logit matvec modf packbits polyval +rad2deg radians=deg2rad rint +sinc
        unpackbits unwrap +vdot vecmat +xlogy
    """,
    "quorem._aliases.reductions": """
        +amax +amin +aminmax cdist +cummax +cummin +dist ediff1d +histc histogram2d
        histogram_bin_edges nancumprod nancumsum +norm ptp std_mean var_mean
    """,
    "quorem._aliases.sorting": """
        +argpartition bucketize digitize intersect1d +kthvalue lexsort +msort partition setdiff1d
        setxor1d union1d unique +unique_consecutive

        .unique=unique_keeping_nan
    """,
    "quorem._aliases.assignments": """
        copyto fill_diagonal put_along_axis putmask

        .abs_ .add_ .addcdiv_ .addcmul_ .clamp_ .clamp_max_ .clamp_min_ .clip_=clamp_ .copy_ .div_
        .exp_ .fill .fill_ .fill_diagonal_ .index_add_ .index_copy_ .index_fill_ .lerp_ .log_
        .masked_fill_ .mul_ .neg_ .pow_ .relu_ .scatter_ .scatter_add_ .sigmoid_ .sqrt_ .squeeze_
        .sub_ .tanh_ .tril_ .triu_ .unsqueeze_ .zero_
    """,
    "quorem._aliases.state": "+detach errstate printoptions .tobytes",
}

_KEYS = "each draw takes a key, so use quorem.random.{}(quorem.random.key(seed), ...)"
_GRAD = "differentiate a function with quorem.grad"

#: Why there is no such name, in the same notation.
EXPLAINED = {
    ".sort": "NumPy's sorts in place, which is x[...] = quorem.sort(x), and PyTorch's gives values "
    "and indices, which are quorem.sort(x) and quorem.argsort(x)",
    ".median .nanmedian": "NumPy's median is the mean of the middle two, quorem.median(x), and "
    "PyTorch's the lower, quorem.quantile(x, 0.5, method='lower')",
    ".resize .resize_": "use x.reshape, or quorem.pad",
    ".values .indices": "max, min, median and sort give values alone, as in NumPy; for PyTorch's "
    "indices use argmax, argmin and argsort",
    ".backward .grad .requires_grad .requires_grad_ autograd": _GRAD,
    ".data": "use x.detach() to stop a gradient, or x.numpy() for the memory",
    "+cuda": "a GPU is the device 'vulkan'; see quorem.devices()",
    ".stride .strides as_strided": "a view is an index expression; see quorem.index_map",
    "no_grad inference_mode": "nothing is recorded outside quorem.grad, and inside it use "
    "quorem.stop_gradient",
    "compile": "use quorem.jit",
    "optim": "the optimisers and schedules are in quorem.nn",
    "vectorize": "use quorem.vmap",
    "manual_seed random.seed random.default_rng random.RandomState": "there is no global "
    "generator, so pass quorem.random.key(seed) to each draw",
    "rand rand_like .uniform_ random.rand random.random": _KEYS.format("uniform"),
    "normal randn randn_like .normal_ random.randn random.standard_normal": _KEYS.format("normal"),
    "randint random.randint": _KEYS.format("integers"),
    "randperm random.shuffle": _KEYS.format("permutation"),
    "+bernoulli": _KEYS.format("bernoulli"),
    "+multinomial random.choice": _KEYS.format("categorical"),
    "nn.Conv1d nn.Conv2d nn.CrossEntropyLoss nn.Dropout nn.Embedding nn.LayerNorm nn.Linear "
    "nn.Module nn.MSELoss nn.Parameter nn.ReLU nn.Sequential": "layers are functions here, and "
    "parameters are pytrees",
    "+svd": "use quorem.linalg.svd, whose last result is the adjoint of the V of torch.svd",
    "linalg.LinAlgError": "a matrix that a function cannot take gives NaN, so test the result",
    "nn.clip_grad_norm_ nn.utils": "gradients are values, so use nn.clip_by_global_norm",
}
