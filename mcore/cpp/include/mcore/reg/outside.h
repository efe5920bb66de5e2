// What the 950 has outside the namespace `Reg`, for the sources that name it.

//: asc_vf_call
template <auto function, class... Arguments>
    requires requires(Arguments... each) { function(each...); }
UNWATCHED void NAME(Arguments&&... arguments) {
    if (const mcore::reg::Function scope; scope.runs) function(arguments...);
}

//: VF_CALL
namespace AscendC {
template <auto function, class... Arguments>
    requires requires(Arguments... each) { function(each...); }
UNWATCHED void NAME(Arguments&&... arguments) {
    if (const mcore::reg::Function scope; scope.runs) function(arguments...);
}
}

//: GetSpr
namespace AscendC {
template <SpecialPurposeReg>
int64_t NAME() { return mcore::reg::address_register(); }
}

//: ClearSpr
namespace AscendC { using Reg::NAME; }
