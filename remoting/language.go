package remoting

// Version is the RocketMQ release, 4.9.8, that keelmq reports in its frames.
const Version = 409

// Language is the implementation language that a peer reports.
type Language uint8

// The languages that keelmq itself refers to.
const (
	LanguageJava  Language = 0
	LanguageCPP   Language = 1
	LanguageOther Language = 7
	LanguageGo    Language = 9
)

var languageNames = []string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY",
	"OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func parseLanguage(name string) Language {
	for i, known := range languageNames {
		if known == name {
			return Language(i)
		}
	}
	return LanguageOther
}
