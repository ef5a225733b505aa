// Package tilec compiles and launches kernels written in the tile language, on AMD and
// NVIDIA GPUs, on an emulator of AMD's, and on an interpreter.
//
// [Open] a [Device], put a [Tensor] on it, [Load] a [Kernel], and call [Kernel.Run]. The
// kernel is compiled for its arguments when it first meets them, and is cached in memory and
// on disk. [Kernel.Launch] enqueues without waiting or allocating. [Kernel.Bind] returns a
// [Call], which can be grouped and verified. [Kernel.Build] compiles ahead of time.
//
// Everything here is safe from any goroutine.
package tilec
