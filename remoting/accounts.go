package remoting

// Requests that manage a broker group's accounts.
const (
	// ListAccounts returns the accounts without their secrets.
	ListAccounts Code = 9060
	// PutAccounts stores all the accounts in its body, or none. It answers
	// AccountChanged if one of them does not quote the version that it replaces.
	PutAccounts Code = 9061
	// DeleteAccount takes the field "name".
	DeleteAccount Code = 9062
)

// AccountChanged is the response code for a change that another has overtaken.
const AccountChanged Code = 9063
