package acl

const CatchUpGap = catchUpGap
