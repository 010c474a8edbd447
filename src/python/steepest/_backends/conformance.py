"""Has mypy check that every backend satisfies the protocol of each family. Nothing here runs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steepest import _native
    from steepest._backends import (
        agents,
        bellman,
        boltzmann,
        buffet,
        coordinate,
        dual,
        embedding,
        equations,
        gaussians,
        gram,
        graph,
        improvement,
        kmeans,
        labels,
        logistic,
        manifold,
        markov,
        neural,
        random,
        sgd,
        smooth,
        sparse,
        squares,
        stream,
        text,
        topics,
        vectors,
    )
    from steepest._backends.agents import reference as agents_reference
    from steepest._backends.bellman import jit as bellman_jit
    from steepest._backends.bellman import reference as bellman_reference
    from steepest._backends.boltzmann import reference as boltzmann_reference
    from steepest._backends.buffet import reference as buffet_reference
    from steepest._backends.coordinate import reference as coordinate_reference
    from steepest._backends.dual import jit as dual_jit
    from steepest._backends.dual import reference as dual_reference
    from steepest._backends.embedding import reference as embedding_reference
    from steepest._backends.equations import reference as equations_reference
    from steepest._backends.gaussians import reference as gaussians_reference
    from steepest._backends.gram import reference as gram_reference
    from steepest._backends.graph import jit as graph_jit
    from steepest._backends.graph import reference as graph_reference
    from steepest._backends.improvement import reference as improvement_reference
    from steepest._backends.kmeans import reference as kmeans_reference
    from steepest._backends.labels import reference as labels_reference
    from steepest._backends.logistic import reference as logistic_reference
    from steepest._backends.manifold import reference as manifold_reference
    from steepest._backends.markov import reference as markov_reference
    from steepest._backends.neural import jit as neural_jit
    from steepest._backends.neural import reference as neural_reference
    from steepest._backends.random import reference as random_reference
    from steepest._backends.sgd import jit as sgd_jit
    from steepest._backends.sgd import reference as sgd_reference
    from steepest._backends.smooth import reference as smooth_reference
    from steepest._backends.sparse import jit as sparse_jit
    from steepest._backends.sparse import reference as sparse_reference
    from steepest._backends.squares import reference as squares_reference
    from steepest._backends.stream import reference as stream_reference
    from steepest._backends.text import reference as text_reference
    from steepest._backends.topics import reference as topics_reference
    from steepest._backends.vectors import reference as vectors_reference

    _agents: list[agents.Kernels] = [agents_reference, _native]
    _boltzmann: list[boltzmann.Kernels] = [boltzmann_reference, _native]
    _buffet: list[buffet.Kernels] = [buffet_reference, _native]
    _coordinate: list[coordinate.Kernels] = [coordinate_reference, _native]
    _embedding: list[embedding.Kernels] = [embedding_reference, _native]
    _gaussians: list[gaussians.Kernels] = [gaussians_reference, _native]
    _gram: list[gram.Kernels] = [gram_reference, _native]
    _graph: list[graph.Kernels] = [graph_reference, graph_jit, _native]
    _improvement: list[improvement.Kernels] = [improvement_reference, _native]
    _kmeans: list[kmeans.Kernels] = [kmeans_reference, _native]
    _labels: list[labels.Kernels] = [labels_reference, _native]
    _logistic: list[logistic.Kernels] = [logistic_reference, _native]
    _manifold: list[manifold.Kernels] = [manifold_reference, _native]
    _markov: list[markov.Kernels] = [markov_reference, _native]
    _neural: list[neural.Kernels] = [neural_reference, neural_jit, _native]
    _random: list[random.Kernels] = [random_reference, _native]
    _smooth: list[smooth.Kernels] = [smooth_reference, _native]
    _sparse: list[sparse.Kernels] = [sparse_reference, sparse_jit, _native]
    _squares: list[squares.Kernels] = [squares_reference, _native]
    _stream: list[stream.Kernels] = [stream_reference, _native]
    _topics: list[topics.Kernels] = [topics_reference, _native]
    _vectors: list[vectors.Kernels] = [vectors_reference, _native]

    # These kernels take objects that their own backend has made.
    _bellman: list[bellman.Kernels[None]] = [bellman_reference, bellman_jit]
    _bellman_native: bellman.Kernels[_native.Tiling] = _native
    _dual: list[dual.Kernels[sparse_reference.PackedMatrix]] = [dual_reference, dual_jit]
    _dual_native: dual.Kernels[_native.PackedMatrix] = _native
    _equations: equations.Kernels[equations_reference.ChainFactors] = equations_reference
    _equations_native: equations.Kernels[_native.ChainFactors] = _native
    _sgd: list[sgd.Kernels[sparse_reference.PackedMatrix]] = [sgd_reference, sgd_jit]
    _sgd_native: sgd.Kernels[_native.PackedMatrix | _native.PaddedRows] = _native
    _text: text.Kernels[text.Analyzer, text_reference.TermIndex] = text_reference
    _text_native: text.Kernels[_native.Analyzer, _native.TermIndex] = _native
