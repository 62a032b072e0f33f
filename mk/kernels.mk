# Runs the kernels' tests on emulated processors, and checks which set each one is given.
# The frozen indexes must also answer alike with other kernels than those that wrote them.
INTEROP += interop-kernels

# $(call emulate,GOARCH,QEMU PROGRAM,CPU,SET)
emulate = SEGIVF_KERNELS= GOOS=linux GOARCH=$(1) GOAMD64=v1 \
	go test -count=1 -exec '$(2) -cpu $(3)' ./internal/simd -want-set=$(4)

.PHONY: interop-kernels
interop-kernels:
	$(call debian,qemu-aarch64,qemu-user)
	$(call debian,qemu-x86_64,qemu-user)
	$(call emulate,arm64,qemu-aarch64,neoverse-n1,neon)
	$(call emulate,arm64,qemu-aarch64,cortex-a53,go)
	$(call emulate,amd64,qemu-x86_64,Nehalem,go)
	$(call emulate,amd64,qemu-x86_64,Haswell,avx2)
	go test -count=1 -tags purego ./internal/simd -want-set=go
	SEGIVF_KERNELS=go go test -vet=off -count=1 ./test/freeze
