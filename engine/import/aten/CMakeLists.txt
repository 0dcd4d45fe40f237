target_sources(brine_import PRIVATE
  arguments.c arithmetic.c assertions.c branches.c declarations.c emit.c lower.c matrices.c
  narrow_floats.c nodes.c operators.c python_floats.c shapes.c squeezed_axes.c
  survey.c symbols.c windows.c
  operators/activations.c operators/arithmetic.c operators/comparisons.c operators/control.c
  operators/convolution.c operators/creation.c operators/einsum.c operators/indexing.c
  operators/joining.c operators/norms.c operators/pooling.c operators/products.c
  operators/recurrent.c operators/reductions.c operators/resizing.c operators/sampling.c
  operators/strides.c operators/views.c)
