package codec

import (
	"math"
	"unsafe"

	"github.com/segivf/segivf/internal/simd"
)

// codeTerms is the header of a code.
type codeTerms struct {
	scales [2]uint16
	bias   float32
}

// Estimator compares a vector with whole codes that lie anywhere, in no cell. The codes are Nitrox2 or RaBitQ.
// Its zero value is ready for Reset.
type Estimator struct {
	values []int8 // the vector, once for each plane
	last   int    // plane, whose scale goes with all of them
	step   float32
	offset float32
	planes []*byte
	dots   []int32
}

// Reset takes a centred, rotated vector, which is step times the values. Its estimates will be too high by the given
// number of standard errors.
func (e *Estimator) Reset(c *Codec, values []int8, step, errors float32) {
	e.values, e.last, e.step = resize(e.values, c.planes()*8*c.planeSize()), c.planes()-1, step
	clear(e.values)
	for plane := range c.planes() {
		copy(e.values[plane*8*c.planeSize():], values[:c.Dim])
	}
	var sum, square int32
	for _, x := range values[:c.Dim] {
		sum, square = sum+int32(x), square+int32(x)*int32(x)
	}
	standard := [...]float32{onePlaneError, twoPlanesError}[e.last] * sqrt(float32(square))
	e.offset = float32(errors*standard) - float32(float32(sum)*float32(c.planes())/2)
}

// Estimates gives the estimate from each code, which is aligned to 4 bytes. A blank code, such as that of a zero row
// under cosine, rules nothing out, and gets infinity.
func (e *Estimator) Estimates(dst []float32, codes []*byte) {
	e.planes, e.dots = resize(e.planes, len(codes)), resize(e.dots, len(codes))
	for i, code := range codes {
		e.planes[i] = (*byte)(unsafe.Add(unsafe.Pointer(code), codeHeader))
	}
	simd.BitDots(e.dots, e.values, e.planes)
	for i, code := range codes {
		terms := (*codeTerms)(unsafe.Pointer(code))
		dst[i] = float32((float32(e.dots[i])+e.offset)*e.step*fromHalf(terms.scales[e.last&1])) + terms.bias
		if *(*[codeHeader]byte)(unsafe.Pointer(code)) == [codeHeader]byte{} {
			dst[i] = float32(math.Inf(1))
		}
	}
}
